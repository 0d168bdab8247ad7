package record

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// ErrCancelled is what a store returns for a write to a job that has been cancelled, and the cause
// with which to cancel that job's run. Unlike other stops, it waits for calls that are unsafe to cut off.
var ErrCancelled = errors.New("the job was cancelled")

// End returns the batch that says who cancelled or discarded a job. The event has a record
// of its own until the job is closed, because only its worker may write a running job's history.
func End(kind events.Kind, by string, now time.Time) Batch {
	return Batch{Put: []Record{{KeyEnding, jsonx.Must(events.Event{Kind: kind, At: now, By: by})}}}
}

// Ending returns the event that End stored. It is zero if there is none, or if it cannot be read.
func (r Records) Ending() events.Event {
	var e events.Event
	_ = json.Unmarshal(r[KeyEnding], &e)
	return e
}
