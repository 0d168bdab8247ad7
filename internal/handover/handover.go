// Package handover passes jobs between NATS and Redis: it wakes them, dead-letters
// them, sweeps for those that were dropped on the way, and tells producers.
//
// The two servers share no transaction. Each hand-over here is a series of steps
// that are safe to repeat, ordered so that a crash leaves a duplicate, never a gap.
package handover

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// Client is one namespace on both servers. It is safe for concurrent use.
type Client struct {
	Namespace wire.Namespace
	Conn      *nats.Conn
	JS        jetstream.JetStream
	// Store fails at once in an outage, so that whoever asked is told.
	Store *store.Store

	dead deadStream
	// mayNotRead says that NATS has refused this user a read of the job stream.
	mayNotRead atomic.Bool
}

// New returns a Client. The caller keeps the connections and closes them.
func New(conn *nats.Conn, client redis.UniversalClient, namespace, domain string) (*Client, error) {
	if conn == nil || client == nil {
		return nil, errors.New("a client needs both a NATS connection and a Redis client")
	}
	ns, err := wire.ParseNamespace(namespace)
	if err != nil {
		return nil, err
	}
	js, err := wire.JetStream(conn, domain)
	if err != nil {
		return nil, err
	}
	return &Client{Namespace: ns, Conn: conn, JS: js, Store: store.New(client, ns, store.Options{})}, nil
}

// Emit publishes an event, best effort.
func (c *Client) Emit(e events.Event) { c.EmitUnder(c.EventsOf(e.Graph, e.Job), &e, nil) }

// EventsOf returns the start of the subjects of a job's events.
func (c *Client) EventsOf(graph, id string) string {
	return c.Namespace.Event(cmp.Or(graph, "_"), wire.IDToken(id), "")
}

// EmitUnder is Emit for a caller that has kept the result of EventsOf.
func (c *Client) EmitUnder(start string, e *events.Event, header nats.Header) {
	_ = c.Conn.PublishMsg(&nats.Msg{Subject: start + string(e.Kind), Header: header, Data: record.AppendEvent(make([]byte, 0, 160), *e)})
}
