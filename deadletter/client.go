// Package deadletter works on the dead-letter queue: see why jobs died, and replay, resolve or
// discard them. `cairn dlq` and `cairn serve` are built on it. It also has the two changes that only
// an operator may make to other jobs: [Client.Erase] and [Client.CancelWithoutUndo].
//
// A dead job is an entry in the dead-letter stream and a checkpoint in Redis.
// Each change first compares and sets the job in Redis, so of two operators one
// wins, and a change that was interrupted is finished by making it again.
//
// A bad selection or option gives [jobs.ErrInvalid]. Where jobs are read by id,
// one that is not dead gives [jobs.ErrRefused], and one that neither server
// knows gives [jobs.ErrUnknown]. A change lists such jobs in its [Summary].
package deadletter

import (
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
)

// Client works on one namespace's dead letters. It is safe for concurrent use.
type Client struct {
	handover *handover.Client
}

// NewClient returns a client for a namespace, "cairn" if empty. The caller keeps
// the connections and closes them.
func NewClient(conn *nats.Conn, client redis.UniversalClient, namespace string) (*Client, error) {
	return NewClientWithDomain(conn, client, namespace, "")
}

// NewClientWithDomain is [NewClient] for the JetStream of a domain, such as a hub's that conn reaches through a leaf node.
func NewClientWithDomain(conn *nats.Conn, client redis.UniversalClient, namespace, domain string) (*Client, error) {
	c, err := handover.New(conn, client, namespace, domain)
	if err != nil {
		return nil, err
	}
	return &Client{handover: c}, nil
}

func (c *Client) operator() *operator.Client { return &operator.Client{Client: c.handover} }

// worded is a sentinel with a message of its own.
type worded struct {
	sentinel error
	message  string
}

func (w worded) Error() string { return w.message }
func (w worded) Unwrap() error { return w.sentinel }

func invalid(format string, args ...any) error {
	return worded{jobs.ErrInvalid, fmt.Sprintf(format, args...)}
}
