package handover

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Wake publishes a message for a job that Redis holds, or offers its ticket.
func (c *Client) Wake(ctx context.Context, j *store.Job) error {
	if j.Admission != nil {
		return c.Store.Offer(ctx, j)
	}
	input := j.Input
	if input == nil {
		stored, err := c.Store.PeekInput(ctx, j.ID)
		if err != nil {
			return fmt.Errorf("waking job %q: %w", j.ID, err)
		}
		input = stored.Input
	}
	e := wire.Envelope{
		ID: j.ID, Queue: j.Queue, Graph: j.Graph, Input: input, NotBefore: j.NotBefore, Trace: j.Trace, Version: j.Version,
		Wake: true, Generation: j.Generation, Lineage: wire.Lineage{Parent: j.Parent}, Priority: j.Priority, Firing: j.Firing,
	}
	if label.Check(j.Labels) == nil { // with a graph's own, they may be more than a header holds
		e.Labels = j.Labels
	}
	ack, err := c.JS.PublishMsg(ctx, e.Message(c.Namespace))
	if wire.IsTooLarge(err) || wire.IsFull(err) {
		e.Input = nil // Redis has it
		ack, err = c.JS.PublishMsg(ctx, e.Message(c.Namespace))
	}
	if err != nil {
		return fmt.Errorf("waking job %q: %w", j.ID, err)
	}
	_ = c.Store.NoteWake(ctx, j.ID, ack.Sequence) // or the sweep sends one more
	return nil
}

// recall has JetStream deliver a job's own message now, ahead of fresh work.
// Any client may Nak a message, and a plain Nak needs no timer on the server.
func (c *Client) recall(ackSubject string) error { return c.Conn.Publish(ackSubject, []byte("-NAK")) }

// Deliver gets an amended job to a worker. If it fails, the sweep will, so the
// amendment stands and the operator need not be told.
func (c *Client) Deliver(ctx context.Context, j *store.Job) {
	switch {
	case j.Final != nil, j.Leased, j.Graph == "", j.Status == jobs.Waiting, j.Status == jobs.Paused, j.Status == jobs.Dead:
	case j.AckSubject != "":
		_ = c.recall(j.AckSubject)
		_ = c.Conn.FlushTimeout(time.Second)
	default:
		_ = c.Wake(ctx, j)
	}
}
