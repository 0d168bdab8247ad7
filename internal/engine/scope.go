package engine

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// scope is the part of a frame that never changes, and which its tries may therefore read.
type scope struct {
	job    *Job
	graph  *graph.Graph
	parent *scope // nil for the job's own frame
	label  string // "" or the calling nodes' names, each followed by a slash
	depth  int
	round  string // see graph.View
	retry  failure.Policy
	limits graph.Limits
	keeps  bool // its steps
	// deadline is the job's, or that of a node above the graph if it is sooner. It may be zero.
	deadline time.Time
	// undoable says that a node above the graph has an undo, and undoing that the graph runs for a job that is being undone.
	undoable, undoing bool
	undoneAt          time.Time // in an undo, when the work that it takes back was done
}

// caller names the node that runs the graph.
func (s *scope) caller() string { return strings.TrimSuffix(s.label, "/") }

// loadRoot reads the job's own frame, whose state is nil if it has not begun.
func (l *loop) loadRoot() (*frame, error) {
	f, err := l.load("", &scope{
		job: &l.job, graph: l.graph, round: strconv.Itoa(l.budget.Replays),
		retry: policy.Inherit(l.graph.Retry, l.Retry), limits: l.Limits, keeps: l.graph.KeepSteps,
	})
	f.unrecorded = !l.job.Format.HasEveryIntent() && (l.job.TakenOver || l.records.HandedBack())
	return f, err
}

func (l *loop) load(path string, s *scope) (*frame, error) {
	stored, err := l.records.Frame(path, l.job.Input, s.graph)
	if len(l.secretFields(s.graph)) > 0 && stored.State != nil { // a deploy may have made a field secret
		l.learnSecrets(s.graph, stored.State.JSON())
	}
	return &frame{scope: s, Frame: stored}, err
}

// openRoot returns the job's own frame, begun from the input if it has no checkpoint.
func (l *loop) openRoot() (*frame, outcome) {
	f, err := l.loadRoot()
	switch {
	case err != nil:
		return nil, failedWith(err)
	case f.State != nil && f.Cursor.Version != l.graph.Version:
		return nil, missingGraph(l.graph.Name, f.Cursor.Version)
	case f.State != nil:
		return f, l.carryOver(f)
	}
	state, err := f.parseInput(l.job.Input)
	if err != nil {
		return nil, failedWith(err)
	}
	return l.beginRoot(f, state)
}

// beginRoot is apart from openRoot so that its locals are not on the stack while the input is decoded.
func (l *loop) beginRoot(f *frame, state *graph.State) (*frame, outcome) {
	// Release 1 stored no position before the first step's end.
	if l.job.Format == 1 {
		for _, id := range l.records.Begun() {
			if l.graph.Node(id) == nil {
				return nil, missingNode(f, id)
			}
		}
	}
	l.begin(f, state, record.Cursor{})
	l.ride(f.Position())
	return f, outcome{}
}

// parseInput checks a first state.
func (s *scope) parseInput(input []byte) (*graph.State, error) {
	if len(input) > s.limits.StateBytes {
		return nil, invalid("the input is %d bytes; the limit is %d", len(input), s.limits.StateBytes)
	}
	if err := jsonx.CheckNesting(input, s.limits.Nesting); err != nil {
		return nil, invalid("the input is %v", err)
	}
	state, err := graph.ParseState(input)
	if err != nil {
		return nil, invalid("the input is %v", err)
	}
	state = s.graph.Adopt(state)
	if err := check(s.graph.CheckInput, state); err != nil {
		return nil, explain(fmt.Sprintf("the input does not fit graph %q", s.graph.Name), err)
	}
	return state, nil
}

func check(with func(*graph.State) error, s *graph.State) error {
	if with == nil {
		return nil
	}
	return guard(func() error { return with(s) })
}
