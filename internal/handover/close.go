package handover

import (
	"context"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// LetGo gives up what a job that is about to be closed holds outside its own records: its places in mailboxes, and
// the business keys of work that it was to undo and leaves standing.
func (c *Client) LetGo(ctx context.Context, j *store.Job) error {
	c.withdrawWaits(ctx, j)
	all, _ := j.Records.Undos() // what is readable
	for _, own := range record.Standing(all) {
		if own.Shared == "" {
			continue
		}
		stored, err := c.Store.SwapShared(ctx, own.Shared, nil, nil, 0)
		if next, retention := record.ChangeShared(stored, own, record.Effect.Restored); err == nil && next != nil {
			_, err = c.Store.SwapShared(ctx, own.Shared, stored, next, retention)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
