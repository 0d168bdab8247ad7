package handover

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Reply sends the producer's view of a record to the subjects that asked for it.
func (c *Client) Reply(subjects []string, r jobs.Record) {
	if len(subjects) == 0 {
		return
	}
	body, err := c.EncodeReply(r)
	if err != nil {
		r.Questions = nil // the status still gets through, and `job show` has the questions
		body, _ = c.EncodeReply(r)
	}
	for _, subject := range subjects {
		_ = c.Conn.Publish(subject, body) // best effort: job.get is how a caller catches up
	}
}

// ErrReplyTooLarge is the error of EncodeReply.
var ErrReplyTooLarge = errors.New("over the NATS server's max_payload")

// ReplyRoom is the most bytes of one reply.
func (c *Client) ReplyRoom() int { return int(c.Conn.MaxPayload()) - wire.HeaderRoom }

// ProducersView reads no more of a job than producers are shown. An output over a size is left out, and OutputSize set.
func (c *Client) ProducersView(ctx context.Context, id string, mostOutput int) (jobs.Record, error) {
	j, err := c.Store.Brief(ctx, id, false)
	if err != nil {
		return jobs.Record{}, err
	}
	r := ForProducer(j.Describe())
	if j.Final != nil {
		if _, r.OutputSize, err = c.Store.Output(ctx, j, 0, 0); err == nil && r.OutputSize <= mostOutput {
			r.Output, _, err = c.Store.Output(ctx, j, 0, r.OutputSize)
			r.OutputSize = 0
		} else {
			r.Output = nil
		}
	} else if r.InputDigest == "" {
		if j, err = c.Store.PeekInput(ctx, id); err == nil {
			r.InputDigest = j.InputDigest()
		}
	}
	if errors.Is(err, store.ErrChanged) {
		return c.ProducersView(ctx, id, mostOutput)
	}
	return r, err
}

// EncodeOutputPart returns the reply to a request for a part of a job's output.
func (c *Client) EncodeOutputPart(ctx context.Context, id string, from int) ([]byte, error) {
	const envelope = 128
	var reply wire.OutputPart
	j, err := c.Store.Peek(ctx, id)
	if err == nil && j.Final != nil {
		reply.EndedAt = j.Final.EndedAt
		reply.Part, reply.Size, err = c.Store.Output(ctx, j, from, base64.StdEncoding.DecodedLen(c.ReplyRoom()-envelope))
	}
	return jsonx.Must(reply), err
}

// EncodeReply returns the producer's view of a record, with no output if that does not fit in a message.
func (c *Client) EncodeReply(r jobs.Record) ([]byte, error) {
	body := jsonx.Must(ForProducer(r))
	if len(body) > c.ReplyRoom() && r.Output != nil {
		r.Output, r.OutputSize = nil, len(r.Output)
		body = jsonx.Must(ForProducer(r))
	}
	if len(body) > c.ReplyRoom() {
		return nil, fmt.Errorf("job %q is %s, but its record is %d bytes, %w of %d; read it with `cairn job show` or the HTTP API",
			r.ID, r.Status, len(body), ErrReplyTooLarge, c.Conn.MaxPayload())
	}
	return body, nil
}

// ForProducer returns the record without what only operators may see. It lists
// what may pass, so that a field added later stays private.
func ForProducer(r jobs.Record) jobs.Record {
	safe := jobs.Record{
		ID: r.ID, Graph: r.Graph, Version: r.Version, Queue: r.Queue, Status: r.Status, Undoing: r.Undoing, InputDigest: r.InputDigest, Output: r.Output, OutputSize: r.OutputSize,
		Questions: r.Questions, EnqueuedAt: r.EnqueuedAt, WakesAt: r.WakesAt, EndedAt: r.EndedAt, ErasedAt: r.ErasedAt,
		Priority: r.Priority, SkippedFor: r.SkippedFor, Schedule: r.Schedule, ScheduledAt: r.ScheduledAt,
	}
	if r.Failure != nil {
		safe.Failure = new(*r.Failure)
		safe.Failure.Detail = ""
	}
	return safe
}
