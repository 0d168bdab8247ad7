// Package jobs is the producer's side of Cairn: enqueue a job, wait for it,
// answer it, signal it or cancel it. It needs only a NATS connection.
//
// [Define] gives a graph's input and output their Go types. [Client] does the
// same work on plain JSON.
package jobs

import (
	"encoding/json"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// Status is where a job stands.
type Status string

// The statuses.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting" // for a retry, a delay, a sleep, a signal, a task, a dependency or its turn
	Paused    Status = "paused"  // for an answer
	Succeeded Status = "succeeded"
	Dead      Status = "dead" // until an operator replays or discards it
	Cancelled Status = "cancelled"
	Discarded Status = "discarded"
	Undone    Status = "undone"  // it failed in a class that undoes it, and its undos have run
	Skipped   Status = "skipped" // its graph's order dropped it in favour of another job with the same key
)

// Settled reports whether the job has ended or paused, so that only a person can move it on.
func (s Status) Settled() bool { return s != Queued && s != Running && s != Waiting }

// Record is what is known about a job. A [Client] gets the fields up to ErasedAt, and only operators the rest.
type Record struct {
	ID      string `json:"id"`
	Graph   string `json:"graph"`
	Version int    `json:"version,omitempty"`
	Queue   string `json:"queue"`
	Status  Status `json:"status"`
	// Priority is empty for a normal one.
	Priority Level `json:"priority,omitempty"`
	// SkippedFor is set on a skipped job. It is the id of the job that was kept instead, which a newer job may have replaced in turn.
	SkippedFor string `json:"skipped_for,omitempty"`
	// Undoing is set while the job undoes its work. It is the status in which the job then ends.
	Undoing Status `json:"undoing,omitempty"`
	// InputDigest is a hash of the input that the job was enqueued with; see [Record.HasOtherInput].
	InputDigest string `json:"input_digest,omitempty"`

	Output json.RawMessage `json:"output,omitempty"`
	// OutputSize is set, in place of Output, in a NATS reply that has no room for the output. [Client.Get] then fetches the output in parts.
	OutputSize int              `json:"output_size,omitempty"`
	Failure    *failure.Summary `json:"failure"`
	Questions  []Question       `json:"questions,omitempty"`

	// Schedule is the name of the schedule that started the job, and ScheduledAt is the time at which the run was due.
	Schedule    string    `json:"schedule,omitempty"`
	ScheduledAt time.Time `json:"scheduled_at,omitzero"`

	EnqueuedAt time.Time `json:"enqueued_at,omitzero"`
	WakesAt    time.Time `json:"wakes_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	// ErasedAt is when an operator erased the job's data, its output included.
	ErasedAt time.Time `json:"erased_at,omitzero"`

	// The rest, like Failure.Detail, is for operators. Producers never get it.

	// Input is nil if the job's body was not JSON; InputBytes then holds it.
	Input      json.RawMessage `json:"input,omitempty"`
	InputBytes []byte          `json:"input_bytes,omitempty"`
	// A finished job keeps only the start of a large input, as text. InputSize is then the size of the whole.
	InputStart string `json:"input_start,omitempty"`
	InputSize  int    `json:"input_size,omitempty"`

	// OrderKey and Tenant are what the graph's order and tenant gave for the job's input.
	OrderKey string `json:"order_key,omitempty"`
	Tenant   string `json:"tenant,omitempty"`

	Labels  map[string]string `json:"labels,omitempty"`
	State   json.RawMessage   `json:"state,omitempty"`
	Done    []string          `json:"done,omitempty"` // the nodes that have succeeded, in order
	Due     []string          `json:"due,omitempty"`  // the nodes that run next
	Effects []Effect          `json:"effects,omitempty"`
	History []events.Event    `json:"history,omitempty"`
	// HistoryCut says that earlier events are lost, except for what people did.
	HistoryCut bool `json:"history_cut,omitempty"`

	Nodes []progress.Node `json:"nodes,omitempty"`
	Waits []progress.Wait `json:"waits,omitempty"`
	// Undos are in the order in which they run. A job that has succeeded has none.
	Undos []progress.Undo `json:"undos,omitempty"`
	// Parent is the job that enqueued this one. Children are the jobs that this one has enqueued, or may have.
	Parent   string   `json:"parent,omitempty"`
	Children []string `json:"children,omitempty"`
	// Usage has what the job's calls to models were billed for, by model. It lacks a call that a worker died in.
	Usage map[string]progress.Usage `json:"usage,omitempty"`
	// Steps are kept if the graph has `keep: steps` or pipeline.KeepSteps. StepsCut says that earlier ones are lost.
	Steps    []progress.Step `json:"steps,omitempty"`
	StepsCut bool            `json:"steps_cut,omitempty"`
}

// HasOtherInput reports whether the job is known to have a different input, compared as JSON values.
// Call it after an enqueue with your own id: true means that the id was in use already, and your input was ignored.
func (r Record) HasOtherInput(input any) bool {
	text, err := jsonx.Marshal(input)
	return r.InputDigest != "" && (err != nil || jsonx.InputDigest(r.ID, text) != r.InputDigest)
}

// Question is what a paused job wants to know.
type Question struct {
	// Name identifies one asking: "approve", and in the next round of a loop "approve#2".
	Name      string          `json:"name"`
	Text      string          `json:"text"`
	Schema    json.RawMessage `json:"schema,omitempty"`
	AskedAt   time.Time       `json:"asked_at"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
}

// EffectState is what is known about an effect.
type EffectState string

// The states of an effect.
const (
	StateDone      EffectState = "done"
	StateRefused   EffectState = "refused"   // it did not happen
	StateUncertain EffectState = "uncertain" // it may have happened, or its call is still out
)

// EffectStatus is like [EffectState], but splits "uncertain" in two, by whether an operator must resolve the effect.
type EffectStatus string

// The statuses of an effect.
const (
	EffectDone    EffectStatus = "done"
	EffectRefused EffectStatus = "refused"
	// EffectUncertain may have happened, and needs no operator: for example, it can be repeated under its key,
	// or its node chose to go on without knowing.
	EffectUncertain EffectStatus = "uncertain"
	// EffectInDoubt may have happened, and is not safe to repeat.
	EffectInDoubt EffectStatus = "in_doubt"
)

// Effect is the record of a call that changes something outside Cairn, such as a charge.
// A call that was made under several idempotency keys has one Effect for each key.
type Effect struct {
	Name   string          `json:"name"`
	Node   string          `json:"node"`
	Index  *int            `json:"index,omitempty"` // of the item, in a fan-out
	Mode   string          `json:"mode"`
	Key    string          `json:"key"` // as the provider saw it
	State  EffectState     `json:"state"`
	Status EffectStatus    `json:"status"`
	Result json.RawMessage `json:"result,omitempty"` // not kept once the job has succeeded
	At     time.Time       `json:"at,omitzero"`      // of the first call
	// Arguments is the first KiB of the arguments of an agent's tool call. It is kept while the effect is uncertain and the job is unfinished or dead.
	Arguments string `json:"arguments,omitempty"`
	// ResultSize is set in place of a Result over 4 KiB, which is dropped once its step has ended.
	ResultSize int `json:"result_size,omitempty"`
	// Erased says that it happened under a business key whose result has been erased.
	Erased bool `json:"erased,omitempty"`
	// Child is the id of the child job, if the effect enqueues one.
	Child string `json:"child,omitempty"`
	// Correctable says that an operator gave the result or erased it, and may give another while the job is dead.
	Correctable bool `json:"correctable,omitempty"`
}
