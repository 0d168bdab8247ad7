// Package operator is what people and producers ask of jobs and queues: get, list,
// cancel, resume, count and pause. Package deadletter has what they ask of dead jobs.
package operator

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/jobs"
)

// Client works on one namespace. It is safe for concurrent use.
type Client struct{ *handover.Client }

// New returns a Client. The caller keeps the connections and closes them.
func New(conn *nats.Conn, client redis.UniversalClient, namespace string) (*Client, error) {
	return NewWithDomain(conn, client, namespace, "")
}

// NewWithDomain is New for the JetStream of a domain.
func NewWithDomain(conn *nats.Conn, client redis.UniversalClient, namespace, domain string) (*Client, error) {
	h, err := handover.New(conn, client, namespace, domain)
	if err != nil {
		return nil, err
	}
	return &Client{h}, nil
}

// Anonymous begins the name, in a job's history, of an operator who gave none.
const Anonymous = "an operator"

// Get returns a job's record as operators see it, or jobs.ErrUnknown.
func (c *Client) Get(ctx context.Context, id string) (jobs.Record, error) {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	return j.Describe(), nil
}

// View reads a job's record for whoever has changed the job, as an operator or as a producer.
type View func(ctx context.Context, id string) (jobs.Record, error)
