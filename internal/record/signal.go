package record

import (
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// SignalWait is a task's wait for a signal. It is stored before the mailbox hears of the
// wait, so a mailbox may forget any wait whose job has no such record open.
type SignalWait struct {
	// At is the record's own key, and ID names the wait in its mailbox.
	At      string    `json:"at"`
	ID      string    `json:"id"`
	Names   []string  `json:"names"`
	Key     string    `json:"key"`
	Expires time.Time `json:"expires,omitzero"`
	Secret  bool      `json:"secret,omitempty"`
	// These two are the job's, as of the wait's last try.
	Edits   int `json:"edits,omitempty"`
	Replays int `json:"replays,omitempty"`

	// Signal is set once it has taken one. Expired is set once it has lost, to the attempt of its task that saw that.
	Signal  *graph.Signal `json:"signal,omitempty"`
	Expired string        `json:"expired,omitempty"`
}

// NewSignalWait returns the wait that a job's task begins. w must have its key.
func NewSignalWait(job, path string, w graph.Wait, now time.Time) SignalWait {
	s := SignalWait{At: prefixSignal + path + "?" + w.Name, Names: w.Signals, Key: w.Key, Secret: w.Secret}
	s.ID = digest(slices.Concat([]string{"wait", job, s.At, w.Key}, w.Signals)...)
	if w.Expires > 0 {
		s.Expires = now.Add(w.Expires).UTC()
	} else if !w.Until.IsZero() { // within what a mailbox and JSON can hold
		s.Expires = time.UnixMilli(min(max(w.Until.UnixMilli(), 1), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())).UTC()
	}
	return s
}

// Open reports whether the wait goes on.
func (w SignalWait) Open() bool { return w.ID != "" && w.Signal == nil && w.Expired == "" }

// Task is the path of the task that waits.
func (w SignalWait) Task() string { return pathIn(w.At) }

// Name tells apart the waits of that task.
func (w SignalWait) Name() string { return strings.TrimPrefix(w.At, prefixSignal+w.Task()+"?") }

// Record returns the wait as it is stored.
func (w SignalWait) Record() Record { return Record{w.At, jsonx.Must(w)} }

// SignalWait returns the wait that is stored under a key. It is zero if there is none.
func (r Records) SignalWait(key string) (w SignalWait, err error) {
	found, err := r.read(key, &w)
	if found && err == nil && (w.At != key || w.ID == "") {
		err = damaged("record %q is incomplete", key)
	}
	return w, err
}

// SignalWaits returns those that can be read. It scans every record.
func (r Records) SignalWaits() (waits []SignalWait) {
	for _, key := range r.keys(prefixSignal) {
		if w, err := r.SignalWait(key); err == nil {
			waits = append(waits, w)
		}
	}
	return waits
}

// pathIn returns the path of the task or the frame that a record's key names.
func pathIn(key string) string {
	_, path, _ := strings.Cut(key, ":")
	if end := strings.IndexAny(path, "?@"); end >= 0 {
		return path[:end]
	}
	return path
}
