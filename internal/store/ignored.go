package store

import (
	"context"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/record"
)

// mostIgnoredBytes bounds a job's notes of ignored inputs. It is enough for about ten.
const mostIgnoredBytes = 1500

// NoteIgnored adds to the history of a job, in any status, that a message with another input came under its id
// at a time. The history itself is the lease holder's to write, so these events are kept apart from it.
// It reports false if that message has been noted already.
func (s *Store) NoteIgnored(ctx context.Context, id string, at time.Time) (e events.Event, first bool, err error) {
	e = events.Event{Kind: events.InputIgnored, At: at.UTC(), Message: "the id was enqueued again with another input"}
	result, err := s.write(ctx, ignoredScript, s.keys(id), record.AppendEvent(nil, e), mostIgnoredBytes)
	return e, err == nil && result.Val() == int64(1), err
}

// withIgnored puts each of those events in its place in a history.
func withIgnored(history, ignored []events.Event) []events.Event {
	for _, e := range ignored {
		at := len(history)
		for at > 0 && history[at-1].At.After(e.At) {
			at--
		}
		history = slices.Insert(history, at, e)
	}
	return history
}
