package record

import (
	"errors"
	"slices"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Failure is why a job or a task failed for good. As an error, it carries that
// up through the nodes that called the task's graph.
type Failure struct {
	failure.Summary
	// Path is the innermost task that failed.
	Path string `json:"path,omitempty"`

	// Conflict is the field that tasks of its step both wrote, if that is the failure.
	Conflict string `json:"conflict,omitempty"`

	// Dropped says that its node has finished without coming to an effect that it had made.
	Dropped bool `json:"dropped,omitempty"`

	cause error // the original, while the process that saw it lasts
}

// NewFailure summarises err, with each text cut to limit bytes.
func NewFailure(err error, limit int) *Failure {
	f := &Failure{Summary: failure.Summarize(err), cause: err}
	f.Message, f.Detail = Cut(f.Message, limit), Cut(f.Detail, limit)
	if inner, ok := errors.AsType[*Failure](err); ok {
		f.Path, f.Uncertain, f.Conflict, f.Dropped = inner.Path, inner.Uncertain, inner.Conflict, inner.Dropped
	}
	return f
}

func (f *Failure) Error() string { return f.Detail }

// Unwrap returns the original error, or one rebuilt from the record.
func (f *Failure) Unwrap() error {
	if f.cause != nil {
		return f.cause
	}
	return Restore(f.Summary)
}

// Safe returns the failure as handlers may see it, without the raw error.
func (f *Failure) Safe() *failure.Summary {
	s := f.Summary
	s.Detail = ""
	return &s
}

// Event returns an event that tells of the failure.
func (f *Failure) Event(kind events.Kind, node string) events.Event {
	return events.Event{Kind: kind, Node: node, Attempt: f.Attempts, Class: f.Class, Message: f.Message}
}

// Restore returns an error that summarises to the same class and texts as s.
func Restore(s failure.Summary) error {
	classified := &failure.Error{Class: s.Class, Status: s.Status, Message: s.Message}
	if s.Node == "" {
		return &restored{s.Detail, classified}
	}
	node := &failure.NodeError{Node: s.Node, Index: s.Index, Attempts: s.Attempts, Err: errors.New("")}
	prefix := node.Error()
	classified.Message = strings.TrimPrefix(s.Message, prefix)
	node.Err = &restored{strings.TrimPrefix(s.Detail, prefix), classified}
	return node
}

type restored struct {
	detail string
	inner  error
}

func (r *restored) Error() string { return r.detail }
func (r *restored) Unwrap() error { return r.inner }

// Cut makes text fit to store: valid UTF-8, of limit bytes at most.
func Cut(text string, limit int) string {
	const mark = " [cut]"
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "?")
	}
	return strings.ToValidUTF8(text[:max(limit-len(mark), 0)], "") + mark
}

// Failure returns the job's committed failure, or nil.
func (r Records) Failure() (*Failure, error) {
	if _, found := r[KeyFailure]; !found {
		return nil, nil // before f is allocated, since every run asks
	}
	var f Failure
	if _, err := r.read(KeyFailure, &f); err != nil {
		return nil, err
	}
	if f.Class == "" {
		return nil, damaged("record %q is incomplete", KeyFailure)
	}
	return &f, nil
}

// Fail returns the batch that commits the job's failure. It drops commands that were
// not applied, or the next run would take them for a new replay.
func (r Records) Fail(f *Failure) Batch {
	b := Batch{Delete: r.keys(prefixCommand)}
	b.put(KeyFailure, jsonx.Must(f))
	return b
}

// Conflicting lists the records of the tasks whose writes are the failure's conflict. A replay drops
// them, since they would conflict again under any graph. The tasks run again, and find their effects on record.
func (r Records) Conflicting(f *Failure) []string {
	if f == nil || f.Conflict == "" {
		return nil
	}
	frame := f.Path[:strings.LastIndexByte(f.Path, '/')+1]
	return slices.DeleteFunc(r.keys(prefixTask+frame), func(key string) bool {
		path := strings.TrimPrefix(key, prefixTask)
		t, _, _ := r.Task(path, "") // the run reports any damage
		return strings.Contains(path[len(frame):], "/") || t.ResultsDropped || !slices.ContainsFunc(t.Writes, func(w graph.Write) bool { return w.Field == f.Conflict })
	})
}
