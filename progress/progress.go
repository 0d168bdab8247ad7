// Package progress describes how far a job has come: the state of each node, what its
// tasks wait for, and what its steps did. An operator's record of a job has all three.
package progress

import (
	"encoding/json"
	"time"

	"github.com/cairn/cairn/failure"
)

// State is where a node stands in a job. For a node in a loop, it is that of the latest visit.
type State string

// The states.
const (
	Done     State = "done"
	Failed   State = "failed" // for good; a handler may have taken over
	Running  State = "running"
	Waiting  State = "waiting"   // a [Wait] says for what
	Paused   State = "paused"    // for an answer
	Next     State = "next"      // it runs when a worker next has the job
	Stopped  State = "stopped"   // it was due when the job was cancelled or discarded
	NotYet   State = "not_yet"   // the job can still reach it
	NotTaken State = "not_taken" // the job has not run it, and will not
	Unknown  State = "unknown"   // the job's records do not say
)

// Node is one node of a job's own graph. A subgraph counts as the node that calls it.
type Node struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Visits counts those that have ended.
	Visits int   `json:"visits,omitempty"`
	Items  Items `json:"items,omitzero"`
	// Gone says that a deploy has since taken the node out of the graph, or renamed it without keeping its old name.
	Gone bool `json:"gone,omitempty"`
}

// Items counts those of a fan-out. Total is 0 where that is not known.
type Items struct {
	Total  int `json:"total"`
	Done   int `json:"done"`
	Failed int `json:"failed,omitempty"`
}

// Reason is what a task waits for. Later releases may add reasons.
type Reason string

// The reasons for which a task waits.
const (
	Retry       Reason = "retry"
	Sleep       Reason = "sleep"
	Signal      Reason = "signal"
	Task        Reason = "task" // a taker, or its result
	Dependency  Reason = "dependency"
	BusinessKey Reason = "business_key" // another job's call under the same key
	OpenCall    Reason = "open_call"    // a call that may still land, before the provider is asked about it
	Outage      Reason = "outage"       // of the worker's own connection
)

// The reasons for which a whole job waits.
const (
	Delay        Reason = "delay"
	MissingGraph Reason = "missing_graph"
	DeadLetter   Reason = "dead_letter" // it has failed, and NATS does not take its dead letter
	QueuePaused  Reason = "queue_paused"
	NoWorker     Reason = "no_worker"
	Line         Reason = "line"     // earlier jobs of its key
	Debounce     Reason = "debounce" // a time with no newer job of its key
	Slot         Reason = "slot"     // it has its turn, and workers give their slots to tenants in equal shares
)

// Wait is one task that waits, or the job itself if Node is empty.
type Wait struct {
	// Node is the task's name, as events have it: "charge", "ship/label" or "price[3]".
	Node   string `json:"node,omitempty"`
	Reason Reason `json:"reason"`
	// Until is when the task next runs, or asks its dependency again. It is zero where only a person or a signal can end the wait.
	Until time.Time `json:"until,omitzero"`
	// Signals has the names of which any ends the wait, if it is sent under Key.
	Signals []string `json:"signals,omitempty"`
	Key     string   `json:"key,omitempty"`
	// Task is the name under which takers ask for it, and Key is then its idempotency key. TakenAt is set while one has it.
	Task     string          `json:"task,omitempty"`
	TakenAt  time.Time       `json:"taken_at,omitzero"`
	Progress json.RawMessage `json:"progress,omitempty"` // the last that a taker reported
	// Behind is the job that has the turn in the line of Key. Blocked says that it is dead.
	Behind  string `json:"behind,omitempty"`
	Blocked bool   `json:"blocked,omitempty"`

	// Dependency is the one that holds the task back, or that the failed try called.
	Dependency string `json:"dependency,omitempty"`
	Per        string `json:"per,omitempty"`
	// Attempt and Class are those of the try that failed.
	Attempt int           `json:"attempt,omitempty"`
	Class   failure.Class `json:"class,omitempty"`
	Message string        `json:"message,omitempty"`
}

// UndoState is where the undoing of one task stands.
type UndoState string

// The states of an undo.
const (
	UndoPending   UndoState = "pending"   // it runs if the job is undone
	UndoUnsettled UndoState = "unsettled" // the task has a call with no known outcome, which is settled first
	UndoDone      UndoState = "done"
	UndoUncertain UndoState = "uncertain" // it left a call with no known outcome, or was stopped part-way: see its effects
	UndoLeft      UndoState = "left"      // the job was ended without it, so the task's work stands
)

// Ran reports whether the undo has run, to its end or not.
func (s UndoState) Ran() bool { return s == UndoDone || s == UndoUncertain }

// Undo is one task whose work can be undone, or has been.
type Undo struct {
	Node  string    `json:"node"` // the task, as in a [Wait]
	Undo  string    `json:"undo"` // the node that undoes it
	State UndoState `json:"state"`
}

// Step is one try of a node, in a graph that keeps its steps. Secrets in it are hidden.
type Step struct {
	Node    string    `json:"node"` // as in a [Wait]
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"` // when it ended
	Calls   []Call    `json:"calls,omitempty"`
	Writes  []Write   `json:"writes,omitempty"`
	// Error is the raw error of a try that failed.
	Error string `json:"error,omitempty"`
	// LeftOut counts the calls and writes for which the step had no room.
	LeftOut int `json:"left_out,omitempty"`
}

// Call is something that a step sent.
type Call struct {
	Kind string          `json:"kind"` // "http", "nats", "task", "mcp" or "prompt"
	Sent json.RawMessage `json:"sent"`
	// Size is set if it was too large to keep. Sent is then a string with its start.
	Size int `json:"size,omitempty"`
}

// Write is a step's change to one field of the state.
type Write struct {
	Field string          `json:"field"`
	Op    string          `json:"op"`
	Value json.RawMessage `json:"value,omitempty"`
	Size  int             `json:"size,omitempty"` // as in a [Call]
}
