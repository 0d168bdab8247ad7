package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
)

// Signal is news for whichever job waits for its name and key, now or later.
type Signal struct {
	Name string `json:"name"` // of A-Z a-z 0-9 _ and -, such as "paid"
	Key  string `json:"key"`  // up to 256 bytes of text, such as an order's id
	// Data must encode to JSON. A json.RawMessage is sent as it is.
	Data any `json:"data"`
	// ID makes a repeat harmless: of the signals with one name, key and id, only the first counts. The default is random.
	ID string `json:"id"`
}

type signalError struct {
	sentinel error
	message  string
}

func (e signalError) Error() string { return e.message }
func (e signalError) Unwrap() error { return e.sentinel }

// Signal returns a signal's id once JetStream has stored it. It needs no job and no worker: the signal is kept until a job receives it, or its lifetime ends. After an error other than [ErrInvalid] or [ErrFull] it may
// have been stored: send it again under the returned id.
func (c *Client) Signal(ctx context.Context, s Signal) (id string, err error) {
	sent := wire.Signal{Name: s.Name, Key: s.Key, ID: cmp.Or(s.ID, rand.Text())}
	if sent.Data, err = jsonx.MarshalWhole(s.Data); err != nil || !utf8.Valid(sent.Data) {
		return "", signalError{ErrInvalid, fmt.Sprintf("the signal's data is not JSON: %v", cmp.Or(err, errors.New("it is not UTF-8 text")))}
	} else if err := sent.Check(); err != nil {
		return "", signalError{ErrInvalid, err.Error()}
	}
	msg, stream := sent.Message(c.namespace), c.namespace.SignalsStream()
	_, err = c.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		// The stream is missing, or is electing a leader.
		errEnsure := c.namespace.EnsureSignals(ctx, c.js, wire.StreamOptions{})
		if _, err = c.js.PublishMsg(ctx, msg); err != nil && errEnsure != nil {
			return sent.ID, &failure.Error{Class: failure.Transient, Message: "there is no stream " + stream + "; run `cairn setup`", Err: errEnsure}
		}
	}
	switch {
	case wire.IsTooLarge(err):
		return "", signalError{ErrInvalid, fmt.Sprintf("the signal's data is %d bytes; the limit is %d", len(sent.Data), c.signalLimit(ctx))}
	case wire.IsFull(err):
		return sent.ID, signalError{ErrFull, fmt.Sprintf("stream %s is full; check that a worker or `cairn serve` runs, or raise its limit", stream)}
	}
	return sent.ID, c.explain(err)
}

func (c *Client) signalLimit(ctx context.Context) int {
	limit := wire.DefaultInputBytes
	if stream, err := c.js.Stream(ctx, c.namespace.SignalsStream()); err == nil && stream.CachedInfo().Config.MaxMsgSize > 0 {
		limit = int(stream.CachedInfo().Config.MaxMsgSize) - wire.HeaderRoom
	}
	return min(limit, int(c.conn.MaxPayload())-wire.HeaderRoom)
}
