package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Command is a replay or a resume. An operator stores it, and the next run
// applies it, since only a worker has the graph to check an edit against.
type Command struct {
	N  int       `json:"n"` // commands are applied from the lowest up
	By string    `json:"by,omitempty"`
	At time.Time `json:"at"`

	Replay  bool   `json:"replay,omitempty"`
	Rollout string `json:"rollout,omitempty"` // that the replay is part of
	// Discard marks the replay by which a discarded job comes to its undos.
	Discard bool `json:"discard,omitempty"`
	// Fresh begins again from the job's input under a new thread, at least Thread.
	Fresh  bool `json:"fresh,omitempty"`
	Thread int  `json:"thread,omitempty"`

	Set   json.RawMessage `json:"set,omitempty"`   // a compact object
	Merge json.RawMessage `json:"merge,omitempty"` // likewise

	Question *Question       `json:"question,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	// For is the path of the task that an edit with no answer is for, if it names one.
	For string `json:"for,omitempty"`

	// Repeats has the fields of Merge that the state has had already; see Merged.
	Repeats []string `json:"-"`
}

func (c Command) key() string { return prefixCommand + strconv.Itoa(c.N) }

// Batch returns the change that files the command. It closes the command's
// question, so the caller must make sure that the question is still open.
func (c Command) Batch() Batch {
	var b Batch
	if c.Question != nil {
		b.Delete = []string{c.Question.Key}
	}
	b.put(c.key(), jsonx.Must(c))
	return b
}

// Applied completes b, which holds the command's edit, to the change that carries the command out.
func (c Command) Applied(b Batch) Batch {
	b.Delete = append(b.Delete, c.key())
	if c.Replay {
		b.Delete = append(b.Delete, KeyFailure)
	}
	if c.Question != nil {
		a := c.Question.Bind(c.Answer)
		if a.Unchecked = c.N; len(c.Fields()) > 0 {
			a.To = nil // whoever edits and answers at once means the question as edited
		}
		b.Put = append(b.Put, c.Question.Answered(a))
	}
	return b
}

// Event is the command as the job's history has it, once it is carried out.
func (c Command) Event() events.Event {
	e := events.Event{Kind: events.Resumed, At: c.At, By: c.By}
	if c.Replay {
		e.Kind = events.Replayed
	}
	if c.Discard {
		e.Kind = events.Discarded
	}
	if c.Fresh {
		e.Message = "from the start, under a new thread"
	}
	if c.Rollout != "" {
		e.Message = strings.TrimPrefix(e.Message+", in rollout "+c.Rollout, ", ")
	}
	if c.Question != nil {
		e.Node = c.Question.Name
	}
	return e
}

// Refusal returns the record that tells whoever gave the command with a number why it was refused.
func Refusal(n int, reason string) Record {
	return Record{refusalKey(n), jsonx.Must(refusal{Cut(reason, MessageBytes)})}
}

func refusalKey(n int) string { return prefixRefusal + strconv.Itoa(n) }

type refusal struct {
	Reason string `json:"reason"`
}

// VerdictKeys lists the records that Verdict reads.
func (c Command) VerdictKeys() []string {
	keys := []string{c.key(), refusalKey(c.N)}
	if c.Question != nil {
		keys = append(keys, answerKey(c.Question.Key))
	}
	return keys
}

// Verdict says how far a worker has come with the command. reason is empty unless it was refused.
func (r Records) Verdict(c Command) (applied, checked bool, reason string) {
	var refused refusal
	_, _ = r.read(refusalKey(c.N), &refused) // only Refusal writes it
	applied = r[c.key()] == nil
	if checked = applied; c.Question != nil {
		a, _ := r.Answer(c.Question.Key) // the run reports any damage
		checked = applied && a.Unchecked != c.N
	}
	return applied, checked, refused.Reason
}

// Refused returns the change that undoes Batch.
func (c Command) Refused(reason string) Batch {
	var b Batch
	if c.Question != nil {
		b = c.Question.Open(false)
	}
	b.Delete, b.Put = []string{c.key()}, append(b.Put, Refusal(c.N, reason))
	return b
}

// Commands returns those that are waiting, in the order in which to apply them.
func (r Records) Commands() ([]Command, error) {
	var commands []Command
	for _, key := range r.keys(prefixCommand) {
		var c Command
		if _, err := r.read(key, &c); err != nil {
			return nil, err
		}
		if c.key() != key || !objectOrNone(c.Set) || !objectOrNone(c.Merge) {
			return nil, damaged("record %q is incomplete", key)
		}
		commands = append(commands, c)
	}
	slices.SortFunc(commands, func(a, b Command) int { return cmp.Compare(a.N, b.N) })
	return commands, nil
}

func objectOrNone(value json.RawMessage) bool { return len(value) == 0 || value[0] == '{' }

// Fields lists the fields of the state that the command edits.
func (c Command) Fields() []string {
	var names []string
	for _, object := range []json.RawMessage{c.Set, c.Merge} {
		if len(object) > 0 {
			names = append(names, graph.SplitState(string(object)).Names()...)
		}
	}
	return names
}

// Writes returns the command's edits of the wanted fields, as writes to a state of g.
func (c Command) Writes(g *graph.Graph, wanted func(field string) bool) []graph.Write {
	var writes []graph.Write
	for i, object := range []json.RawMessage{c.Set, c.Merge} {
		if len(object) == 0 {
			continue
		}
		edit := graph.SplitState(string(object))
		for _, name := range edit.Names() {
			w := g.Write(g.Spelling(name), json.RawMessage(edit.Field(name)))
			if i == 0 {
				w.Op = graph.Set
			}
			// The other rules give the same however often they are applied.
			repeated := (w.Op == graph.Add || w.Op == graph.Append) && slices.Contains(c.Repeats, name)
			if wanted(name) && !repeated {
				writes = append(writes, w)
			}
		}
	}
	return writes
}
