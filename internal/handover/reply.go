package handover

import (
	"errors"
	"fmt"

	"github.com/cairn/cairn/internal/jsonx"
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
		r.Output = nil // the status still gets through, and `job show` has the output
		body, _ = c.EncodeReply(r)
	}
	for _, subject := range subjects {
		_ = c.Conn.Publish(subject, body) // best effort: job.get is how a caller catches up
	}
}

// ErrReplyTooLarge is the error of EncodeReply.
var ErrReplyTooLarge = errors.New("over the NATS server's max_payload")

// EncodeReply returns the producer's view of a record, if that fits in a message.
func (c *Client) EncodeReply(r jobs.Record) ([]byte, error) {
	body := jsonx.Must(ForProducer(r))
	if limit := c.Conn.MaxPayload() - wire.HeaderRoom; int64(len(body)) > limit {
		return nil, fmt.Errorf("job %q has %s, but its record is %d bytes, %w of %d; read it with `cairn job show` or the HTTP API",
			r.ID, r.Status, len(body), ErrReplyTooLarge, c.Conn.MaxPayload())
	}
	return body, nil
}

// ForProducer returns the record without what only operators may see. It lists
// what may pass, so that a field added later stays private.
func ForProducer(r jobs.Record) jobs.Record {
	safe := jobs.Record{
		ID: r.ID, Graph: r.Graph, Version: r.Version, Queue: r.Queue, Status: r.Status, InputDigest: r.InputDigest, Output: r.Output,
		Questions: r.Questions, EnqueuedAt: r.EnqueuedAt, WakesAt: r.WakesAt, EndedAt: r.EndedAt, ErasedAt: r.ErasedAt,
	}
	if r.Failure != nil {
		safe.Failure = new(*r.Failure)
		safe.Failure.Detail = ""
	}
	return safe
}
