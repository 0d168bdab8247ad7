package engine

import (
	"context"
	"time"

	"github.com/cairn/cairn/internal/record"
)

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
