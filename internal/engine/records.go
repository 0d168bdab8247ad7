package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Records are everything stored about an unfinished run, each value a JSON text.
//
// A frame is one run of one graph. The job's own frame has the path "". A task's
// path is its frame's, then "/thread:node#visit", then ".index" for an item or
// ">" for a router. A subgraph's frame has the path of the task that called it.
type Records map[string][]byte

// The record keys. This file is the stored format: add to it, never change it.
const (
	keyBudget  = "budget"  // budget
	keyFailure = "failure" // Failure: the run is over until an order arrives
	// KeyDamaged is set by a store that found the job's own fields broken.
	KeyDamaged = "damaged"

	prefixCursor   = "c:" // + frame path: cursor
	prefixBase     = "b:" // + frame path: the state that the log starts from, if not the job's input
	prefixLog      = "w:" // + frame path + "@" + n: []Write
	prefixTask     = "t:" // + task path: taskRecord
	prefixQuestion = "q:" // + task path + "?" + name: Question
	prefixAnswer   = "a:" // + task path + "?" + name: the answer
	prefixEffect   = "e:" // + effect id: Entry
	prefixOrder    = "o:" // + n: Order
	prefixHistory  = "h:" // + n modulo historySize: historyEntry
)

func logKey(path string, n int) string { return prefixLog + path + "@" + strconv.Itoa(n) }

// cursor is where a frame stands. It is rewritten with every step.
type cursor struct {
	Version int            `json:"version"`
	Thread  int            `json:"thread,omitempty"`
	Step    int            `json:"step,omitempty"` // steps merged in this thread
	Due     []due          `json:"due,omitempty"`
	Joins   []due          `json:"joins,omitempty"` // reached, and waiting for other branches
	Visits  map[string]int `json:"visits,omitempty"`
	// Routing means that Due has run and merged, and only its successors are unknown.
	Routing bool `json:"routing,omitempty"`
	// Caught means that the graph's handler has had its one turn.
	Caught bool `json:"caught,omitempty"`

	Base    bool `json:"base,omitempty"`
	LogFrom int  `json:"log_from,omitempty"`
	LogTo   int  `json:"log_to,omitempty"`

	FreshStarts int `json:"fresh_starts,omitempty"`
	Restarts    int `json:"restarts,omitempty"` // the caller's count when this thread began

	// A replay renews the step and visit limits by moving their zero.
	Replays      int            `json:"replays,omitempty"`
	StepsBefore  int            `json:"steps_before,omitempty"`
	VisitsBefore map[string]int `json:"visits_before,omitempty"`
}

// due is a node's visit.
type due struct {
	ID    string           `json:"id"`
	Name  string           `json:"name,omitempty"` // if not the id
	Visit int              `json:"visit,omitempty"`
	Error *failure.Summary `json:"error,omitempty"`
	// Choice is kept while the cursor is Routing.
	Choice *choice `json:"choice,omitempty"`
}

// choice is a successor decided by a task: through Goto, a router or a handler.
type choice struct {
	To    []string         `json:"to,omitempty"`
	Error *failure.Summary `json:"error,omitempty"` // the failure that a handler took
	Graph bool             `json:"graph,omitempty"` // the handler is the graph's
}

// taskRecord is kept for a task that waits, has failed, or finished beside others.
type taskRecord struct {
	Done      bool    `json:"done,omitempty"`
	Writes    []Write `json:"writes,omitempty"`
	Choice    *choice `json:"choice,omitempty"`
	Tolerated bool    `json:"tolerated,omitempty"`
	Item      uint32  `json:"item,omitempty"` // a checksum of the item that was done

	// Round says whose attempts these are. A replay, or a retry of the node that
	// called this subgraph, begins another round, which renews them unwritten.
	Round       string    `json:"round"`
	Attempts    int       `json:"attempts,omitempty"`
	FirstFailed time.Time `json:"first_failed,omitzero"`
	NotBefore   time.Time `json:"not_before,omitzero"`
	Failed      *Failure  `json:"failed,omitempty"`
	// Deferred is a failure that counts only if its effect turns out not to have happened.
	Deferred *failure.Summary `json:"deferred,omitempty"`
	Deadline time.Time        `json:"deadline,omitzero"` // of a subgraph's try

	Wake     time.Time `json:"wake,omitzero"`      // the end of a sleep
	Restarts int       `json:"restarts,omitempty"` // retries so far, in all rounds
}

// handled reports whether the task failed, and a handler would take the failure.
func (t taskRecord) handled() bool { return t.Choice != nil && t.Choice.Error != nil }

// budget is what the job's frames share.
type budget struct {
	Replays int       `json:"replays,omitempty"`
	Renewed time.Time `json:"renewed,omitzero"` // the last replay
	Retries int       `json:"retries,omitempty"`
	Items   int       `json:"items,omitempty"` // in fan-outs that have merged
}

// Failure is why a run or a task failed for good.
type Failure struct {
	failure.Summary
	// Path is the innermost task that failed.
	Path string `json:"path,omitempty"`

	cause error // the original, while the process that saw it lasts
}

// Batch is a set of changes to Records that is stored whole or not at all.
// Values are absolute, so storing a batch twice is harmless.
type Batch struct {
	Put    []Record
	Delete []string // before Put
	// Progress is set when a task finished or spent an attempt. Both are bounded,
	// so a store may forgive earlier crashes without letting a job loop.
	Progress bool
}

// Record is one entry of Records.
type Record struct {
	Key   string
	Value []byte
}

func (b *Batch) put(key string, value []byte) { b.Put = append(b.Put, Record{key, value}) }

// Apply makes the batch's changes.
func (r Records) Apply(b Batch) {
	for _, key := range b.Delete {
		delete(r, key)
	}
	for _, record := range b.Put {
		r[record.Key] = record.Value
	}
}

// read decodes a record, and reports whether there was one.
func (r Records) read(key string, into any) (bool, error) {
	raw, ok := r[key]
	if !ok {
		return false, nil
	}
	// Values are spliced as text later on, which is sound only if they are compact.
	raw, err := jsonx.Compact(raw)
	if err == nil && raw[0] != '{' && raw[0] != '[' {
		err = fmt.Errorf("it is %s", jsonx.Kind(raw))
	}
	if err == nil {
		err = json.Unmarshal(raw, into)
	}
	if err != nil {
		return true, damaged("record %q: %v", key, err)
	}
	return true, nil
}

func damaged(format string, args ...any) error {
	return &failure.Error{Class: failure.Structural, Message: "the checkpoint is damaged", Err: damage{fmt.Errorf(format, args...)}}
}

// damage marks a failure that no handler may take: the job would go on from a state that nobody wrote.
type damage struct{ error }

// Store keeps one job's records. It rides out outages itself: an error from it
// ends the run, and is never a node's failure.
type Store interface {
	// Commit stores a batch if the lease is still held. Calls never overlap.
	Commit(ctx context.Context, b Batch) error
	// Hold returns nil if work may start under the lease.
	Hold(ctx context.Context) error
	// Settle replaces a record if it still equals old. It needs no lease: it is
	// how the owner of a call records the outcome whenever it learns it.
	Settle(ctx context.Context, key string, old, next []byte) error
	// SwapShared replaces a business key's record if it equals old (nil for none),
	// and returns what is there afterwards. A nil next only reads. Zero keeps for ever.
	SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error)
	// Sync waits until earlier writes are as durable as the operator asked.
	// shared names a business key that was written too, or is empty.
	Sync(ctx context.Context, shared string) error
}
