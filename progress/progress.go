// Package progress describes how far a job has come: the state of each node, what it waits for, what each step
// did, its undos, and the tokens that its models used. These types are fields of jobs.Record, as an operator reads it.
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
	Failed   State = "failed" // and will not be retried; an error handler may have run next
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
	// Visits counts the times that the node has run to its end, as in a loop. Retries are part of one visit.
	Visits int   `json:"visits,omitempty"`
	Items  Items `json:"items,omitzero"`
	// Gone says that a deploy has since taken the node out of the graph, or renamed it without keeping its old name.
	Gone bool `json:"gone,omitempty"`
}

// Items counts the items of a fan-out. Total is 0 where that is not known.
type Items struct {
	Total  int `json:"total"`
	Done   int `json:"done"`
	Failed int `json:"failed,omitempty"`
}

// Reason is what a node or a job waits for. Later releases may add reasons.
type Reason string

// The reasons for which a node waits.
const (
	Retry       Reason = "retry"
	Sleep       Reason = "sleep"
	Signal      Reason = "signal"
	Task        Reason = "task" // a taker, which is a program outside the worker, to take the node's task or to finish it
	Dependency  Reason = "dependency"
	BusinessKey Reason = "business_key" // another job's call under the same key
	OpenCall    Reason = "open_call"    // the deadline of a call with no known outcome, after which the provider is asked about it
	Outage      Reason = "outage"       // of the worker's own connection
)

// The reasons for which a whole job waits.
const (
	Delay        Reason = "delay"
	MissingGraph Reason = "missing_graph"
	DeadLetter   Reason = "dead_letter" // it has failed, and NATS does not take its dead letter
	QueuePaused  Reason = "queue_paused"
	NoWorker     Reason = "no_worker"
	Line         Reason = "line"     // earlier jobs with its order key
	Debounce     Reason = "debounce" // a quiet period, in which no newer job with its order key arrives
	Slot         Reason = "slot"     // a free slot on a worker; tenants get the slots in equal shares
)

// Wait says why a node waits, or one item of a fan-out. If Node is empty, the whole job waits.
type Wait struct {
	// Node is named as in events: "charge", "ship/label" in a subgraph, or "price[3]" for an item.
	Node   string `json:"node,omitempty"`
	Reason Reason `json:"reason"`
	// Until is when the node next runs, or asks its dependency again. It is zero where only a person or a signal can end the wait.
	Until time.Time `json:"until,omitzero"`
	// A signal with any of these names, and with this key, ends the wait.
	Signals []string `json:"signals,omitempty"`
	Key     string   `json:"key,omitempty"`
	// Task is the name of the node's task, and Key is then its idempotency key. TakenAt is set while a taker has the task.
	Task     string          `json:"task,omitempty"`
	TakenAt  time.Time       `json:"taken_at,omitzero"`
	Progress json.RawMessage `json:"progress,omitempty"` // the last that a taker reported
	// Behind is the first job in this job's line, and Key is then their order key. Blocked says that the first job is dead.
	Behind  string `json:"behind,omitempty"`
	Blocked bool   `json:"blocked,omitempty"`

	// Dependency names the dependency that holds the node back, or that the failed try called. Per is the value of its `per`.
	Dependency string `json:"dependency,omitempty"`
	Per        string `json:"per,omitempty"`
	// Attempt and Class are those of the try that failed.
	Attempt int           `json:"attempt,omitempty"`
	Class   failure.Class `json:"class,omitempty"`
	Message string        `json:"message,omitempty"`
}

// UndoState is where an [Undo] stands.
type UndoState string

// The states of an undo.
const (
	UndoPending   UndoState = "pending"   // it runs if the job is undone
	UndoUnsettled UndoState = "unsettled" // the node has a call with no known outcome, which Cairn finds out first
	UndoDone      UndoState = "done"
	UndoUncertain UndoState = "uncertain" // it left a call with no known outcome, or was stopped part-way: see its effects
	UndoLeft      UndoState = "left"      // the job was ended without it, so the node's work is not undone
)

// Ran reports whether the undo has run, to its end or not.
func (s UndoState) Ran() bool { return s == UndoDone || s == UndoUncertain }

// Undo is the compensation for one visit of a node, or for one item of a fan-out.
type Undo struct {
	Node  string    `json:"node"` // whose work is undone, named as in a [Wait]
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

// Call is a request or a prompt that a step sent.
type Call struct {
	Kind string          `json:"kind"` // "http", "nats", "task", "mcp" or "prompt"
	Sent json.RawMessage `json:"sent"`
	// Size is set, in bytes, if the request was too large to keep. Sent is then a string with its start.
	Size int `json:"size,omitempty"`
}

// Write is a step's change to one field of the state.
type Write struct {
	Field string          `json:"field"`
	Op    string          `json:"op"`
	Value json.RawMessage `json:"value,omitempty"`
	Size  int             `json:"size,omitempty"` // as in a [Call]
}
