package engine

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Mail is a job's way to its signals. Like a Store, it rides out outages, and its errors end the run.
type Mail interface {
	// Take returns the wait's signal, and the same again until the wait is withdrawn. With none it leaves the wait
	// in line, so that one wakes the job. If expire is set it ends the wait instead, unless one that was sent in time may be on its way.
	Take(ctx context.Context, job string, w record.SignalWait, expire bool) (signal *graph.Signal, expired bool, err error)
	// Withdraw takes a wait out of line. The signal that it has on record is read; any other goes back to the mailbox.
	Withdraw(ctx context.Context, w record.SignalWait) error
}

// Offers is a job's way to takers. Like a Store, it rides out outages, and its errors end the run.
// An effect's record comes with its Offer, as that is stored.
type Offers interface {
	// Put stores the offer, if the lease is still held. Its end wakes the job.
	Put(ctx context.Context, e *record.Effect, terms record.Terms, input json.RawMessage) error
	// Look returns how the offer has ended, or nil if it goes on. room is asked before a large result is read, and may be nil.
	Look(ctx context.Context, e *record.Effect, recall record.Recall, room func(bytes int)) (*record.OfferEnd, error)
	// Ended returns those of the offers, by their ids, that Look would find ended. It is a hint, and so has no error.
	Ended(ctx context.Context, ids []string) []string
	// Await gives takers that have been told to stop some time to finish.
	Await(ctx context.Context, offered []record.Effect)
	// Drop frees an offer that the job's record no longer names. If it fails, something else does so later.
	Drop(ctx context.Context, e *record.Effect)
}

// Enqueue publishes a child, which has its id. Of those with one origin, only the first may become a job.
// An error that wraps ErrAway spends no attempt.
type Enqueue func(ctx context.Context, parent, origin string, child graph.Child) error

// ErrAway marks an outage of the worker's own.
var ErrAway = errors.New("NATS does not take the child job just now")

// Store keeps one job's records. It rides out outages itself: an error from it
// ends the run, and is never a node's failure. Under a context that cannot end, it gives up by itself.
type Store interface {
	// Commit stores a batch if the lease is still held. Calls never overlap.
	Commit(ctx context.Context, b record.Batch) error
	// CheckLease returns nil if work may start under the lease.
	CheckLease(ctx context.Context) error
	// SwapEffect replaces an effect's record if it still equals old. It needs no lease: it is
	// how the owner of a call records the outcome whenever it learns it.
	SwapEffect(ctx context.Context, key string, old, next []byte) error
	// SwapShared replaces a business key's record if it equals old (nil for none),
	// and returns what is there afterwards. A nil next only reads. Zero keeps for ever.
	SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error)
	// Sync waits until earlier writes are as durable as the operator asked.
	// shared names a business key that was written too, or is empty.
	Sync(ctx context.Context, shared string) error
}
