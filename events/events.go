// Package events describes what happens to a job. The same type serves live
// watchers, in-memory runs and the history kept with each job.
//
// An event holds a failure's class and safe message, never the raw error.
package events

import (
	"encoding/json"
	"time"

	"github.com/cairn/cairn/failure"
)

// Kind names what happened. Later releases may add kinds.
type Kind string

// What happens to a job as it runs.
const (
	JobStarted    Kind = "job_started"
	JobPaused     Kind = "job_paused"
	JobEnded      Kind = "job_ended" // Status says how
	FreshStart    Kind = "fresh_start"
	NodeStarted   Kind = "node_started"   // once a visit, however many tries
	NodeCompleted Kind = "node_completed" // once a visit
	NodeFailed    Kind = "node_failed"    // and will not be retried; an error handler may run next
	Retry         Kind = "retry"          // before each wait
	Progress      Kind = "progress"       // a node's own report, in Data
	EffectSkipped Kind = "effect_skipped" // its recorded result was used
	EffectInDoubt Kind = "effect_in_doubt"
	HandedBack    Kind = "handed_back"    // a worker gave the job up; Message says why
	TakenOver     Kind = "taken_over"     // the previous worker's lease ran out
	InputIgnored  Kind = "input_ignored"  // the id was enqueued again, with another input
	EffectUnknown Kind = "effect_unknown" // its outcome is unknown, and the job goes on because of `unknown: skip`
	Signalled     Kind = "signalled"      // the job has received a signal, which Message names
	WaitExpired   Kind = "wait_expired"   // no signal came in time
	ChildEnqueued Kind = "child_enqueued" // Message is the child's id
	Undoing       Kind = "undoing"        // the job has failed in a class that undoes it
	TaskOffered   Kind = "task_offered"   // a task waits for a taker; Message is the task's name
	TaskTaken     Kind = "task_taken"
	TaskLost      Kind = "task_lost"   // its taker's heartbeats stopped
	HistoryCut    Kind = "history_cut" // only in the HTTP API's stream: events that its reader lacks are no longer kept
)

// What people do to a job. By says who.
const (
	Replayed    Kind = "replayed"
	Resumed     Kind = "resumed"
	Edited      Kind = "edited"
	EditRefused Kind = "edit_refused"
	Resolved    Kind = "resolved"
	Cancelled   Kind = "cancelled"
	Discarded   Kind = "discarded"
	Erased      Kind = "erased"
)

// Event is one thing that happened. Fields that do not apply are empty.
type Event struct {
	Kind  Kind      `json:"kind"`
	At    time.Time `json:"at,omitzero"`
	Job   string    `json:"id,omitempty"`
	Graph string    `json:"graph,omitempty"`
	// Node is the node's name, after those of the subgraph nodes above it: "ship/label".
	Node    string        `json:"node,omitempty"`
	Attempt int           `json:"attempt,omitempty"`
	Class   failure.Class `json:"class,omitempty"`
	// Wait is the time until the next try. Took is how long the node's visit ran on its last worker.
	Wait    time.Duration   `json:"wait_ns,omitempty"`
	Took    time.Duration   `json:"took_ns,omitempty"`
	Status  string          `json:"status,omitempty"`
	Message string          `json:"message,omitempty"`
	By      string          `json:"by,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Piece is the Data of a Progress event with a part of a model's reply. Offset is the bytes
// of the reply before Text, so a watcher can tell a lost event, or a reply that begins again.
type Piece struct {
	Turn   int    `json:"turn"`
	Offset int    `json:"offset"`
	Text   string `json:"text"`
}
