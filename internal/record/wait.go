package record

import (
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// Wait is what a task waits for, other than a sleep or an answer. Its Node is not stored.
type Wait struct {
	progress.Wait
	Since  time.Time `json:"since"`
	InLine bool      `json:"in_line,omitempty"` // see graph.Delay
}

// worthTelling is the shortest wait whose time is stored anew. A job sleeps through shorter ones, many to the second.
const worthTelling = time.Second

// Outdates reports whether w says something that the stored wait does not. Either may be nil.
func (w *Wait) Outdates(stored *Wait) bool {
	if w == nil || stored == nil {
		return w != stored
	}
	same := w.Reason == stored.Reason && w.Dependency == stored.Dependency && w.Per == stored.Per
	return !same || w.Until.Sub(w.Since) >= worthTelling || stored.Until.After(w.Until)
}

type release struct {
	At time.Time `json:"at"`
}

// Release returns the batch that ends the waits which a job's tasks have begun so far for a dependency.
func Release(dependency string, now time.Time) Batch {
	return Batch{Put: []Record{{prefixRelease + dependency, jsonx.Must(release{now})}}}
}

// Released reports whether an operator has ended the wait, which may be nil.
func (r Records) Released(w *Wait) bool {
	if w == nil || w.Dependency == "" {
		return false
	}
	var last release
	_, _ = r.read(prefixRelease+w.Dependency, &last) // a damaged one ends no wait
	return last.At.After(w.Since)
}
