package deadletter

import (
	"context"

	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// CancelWithoutUndo cancels a job and runs none of its undos, as `cairn job cancel --no-undo` does.
// It also stops a job that is being undone. by names the operator in the job's history.
//
// Only an operator may leave a job half done, so [jobs.Client.Cancel] always runs the undos.
// A dead job gives [jobs.ErrRefused]: use [Client.DiscardWithoutUndo].
func (c *Client) CancelWithoutUndo(ctx context.Context, id, by string) (jobs.Record, error) {
	if err := wire.CheckID(id); err != nil {
		return jobs.Record{}, invalid("%v", err)
	}
	return c.operator().CancelWithoutUndo(ctx, id, by)
}
