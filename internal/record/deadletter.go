package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// DeadLetter is the summary of a dead job, which its entry in the dead-letter stream has beside the input.
type DeadLetter struct {
	Format     Format `json:"format"` // the job's
	ID         string `json:"id"`
	Graph      string `json:"graph"`
	Queue      string `json:"queue"`
	Generation int    `json:"generation"`
	Thread     int    `json:"thread"`

	Labels map[string]string `json:"labels,omitempty"`
	// Failure has no Detail. Cause is a hash of the detail without its ids, and without numbers that are no codes.
	Failure  failure.Summary `json:"failure"`
	Cause    string          `json:"cause"`
	Enqueued time.Time       `json:"enqueued_at"`
	Died     time.Time       `json:"died_at"`
	// Doubted says that the job has a call with no known outcome, or a result that an operator may correct.
	Doubted bool `json:"doubted,omitempty"`
	// Secret has the fields of the input that nobody is shown.
	Secret []string `json:"secret,omitempty"`
	// Undoing says that the job died while it undid its work, and so must never run forward again.
	Undoing bool `json:"undoing,omitempty"`
	// InputLeftOut is set when the input was too large to fit beside the summary.
	InputLeftOut bool `json:"input_left_out,omitempty"`
	// These are for a replay after Redis has lost the job.
	Priority    string    `json:"priority,omitempty"`
	Schedule    string    `json:"schedule,omitempty"`
	ScheduledAt time.Time `json:"scheduled_at,omitzero"`
}

// DeadKind is what the entries of one group and queue share.
type DeadKind struct {
	Graph  string        `json:"graph"`
	Queue  string        `json:"queue"`
	Node   string        `json:"node"`
	Cause  string        `json:"cause"`
	Class  failure.Class `json:"class"`
	Status int           `json:"status"`
}

// Kind returns the letter's.
func (d DeadLetter) Kind() DeadKind {
	return DeadKind{d.Graph, d.Queue, AnyItem(d.Failure.Node), d.Cause, d.Failure.Class, d.Failure.Status}
}

// AnyItem is a task's name without the indexes of its items.
func AnyItem(task string) string {
	before, rest, found := strings.Cut(task, "[")
	if !found {
		return task
	}
	if after := strings.TrimLeft(rest, "0123456789"); len(after) < len(rest) && strings.HasPrefix(after, "]") {
		return before + AnyItem(after[1:])
	}
	return before + "[" + AnyItem(rest)
}

// Encode returns the summary as it is stored, without the raw error.
func (d DeadLetter) Encode() string {
	d.Format, d.Failure.Detail = cmp.Or(d.Format, Newest), ""
	return string(jsonx.Must(d))
}

// ParseDeadLetter reads a summary of any format up to Newest. It sets Format even for a newer one.
func ParseDeadLetter(stored string) (DeadLetter, error) {
	if d, ok := quickDeadLetter(stored); ok && d.Format >= 1 && !d.Format.Newer() {
		return d, nil
	}
	var d DeadLetter
	switch err := json.Unmarshal([]byte(stored), &d); {
	case d.Format.Newer():
		return d, fmt.Errorf("the dead letter is in format %d, and this program reads %d; upgrade it", d.Format, Newest)
	case err != nil:
		return d, fmt.Errorf("not a dead letter: its summary: %w", err)
	case d.Format < 1:
		return d, fmt.Errorf("not a dead letter: its summary has the format %d", d.Format)
	}
	return d, nil
}
