package handover

import (
	"context"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// LetGo gives up what a job that is about to be closed holds outside its own records: its offers, its places in mailboxes and
// its line, and the business keys of work that it was to undo and leaves standing.
func (c *Client) LetGo(ctx context.Context, j *store.Job) error {
	c.withdrawWaits(ctx, j)
	if err := c.recallOffers(ctx, j); err != nil {
		return err
	}
	if err := c.Store.Leave(ctx, j); err != nil {
		return err
	}
	all, _ := j.Records.Undos() // what is readable
	return record.ChangeShared(ctx, c.Store, record.Standing(all), record.Effect.Restored)
}
