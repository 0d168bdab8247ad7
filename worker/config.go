package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/pipeline"
)

// Config is a worker's settings. Only NATS and Redis are required.
type Config struct {
	// NATS should reconnect for ever (nats.MaxReconnects(-1)): the worker stops if it closes.
	NATS *nats.Conn
	// Redis should have ContextTimeoutEnabled, so that a hung server cannot hold up a heartbeat.
	Redis     redis.UniversalClient
	Namespace string   // default "cairn"
	Queues    []string // default "default"

	Concurrency       int           // jobs at once, per queue; default 64
	Lease             time.Duration // how soon a dead worker's jobs move on; default 15s
	Drain             time.Duration // for running nodes to finish once Run's context ends; default 25s
	Retention         time.Duration // of finished jobs, and so of their ids; default 24h
	UnknownGraphGrace time.Duration // before a job that no worker can run is dead-lettered; default 15m

	Retry      failure.Policy  // under each graph's own
	Limits     pipeline.Limits // likewise
	InputBytes int             // of one job, and of a job stream that the worker creates; default 512 KiB

	// SyncReplicas and SyncLog make the worker wait, before each call that is unsafe
	// to repeat and before each ack, for that many Redis replicas and for its
	// append-only log (Redis 7.2 or later).
	SyncReplicas int
	SyncLog      bool

	// NodeEvents publishes every node's events, not only those of watched jobs.
	NodeEvents bool
	// Logger gets the worker's lines. Nodes find it, with their job's fields, through zerolog.Ctx. Default: none.
	Logger *zerolog.Logger
}

const shortestLease = 200 * time.Millisecond

func (c Config) withDefaults() Config {
	c.Queues = slices.Compact(slices.Sorted(slices.Values(c.Queues)))
	if len(c.Queues) == 0 {
		c.Queues = []string{wire.DefaultQueue}
	}
	c.Concurrency = cmp.Or(c.Concurrency, 64)
	c.Lease = cmp.Or(c.Lease, 15*time.Second)
	c.Drain = cmp.Or(c.Drain, 25*time.Second)
	c.Retention = cmp.Or(c.Retention, 24*time.Hour)
	c.UnknownGraphGrace = cmp.Or(c.UnknownGraphGrace, 15*time.Minute)
	c.InputBytes = cmp.Or(c.InputBytes, wire.DefaultInputBytes)
	if c.Logger == nil {
		c.Logger = new(zerolog.Nop())
	}
	return c
}

func (c Config) validate() error {
	if c.NATS == nil || c.Redis == nil {
		return errors.New("a worker needs both a NATS connection and a Redis client")
	}
	return c.validateSettings()
}

func (c Config) validateSettings() error {
	switch {
	case c.Concurrency < 1:
		return fmt.Errorf("concurrency is %d; it must be 1 or more", c.Concurrency)
	case c.Lease < shortestLease:
		return fmt.Errorf("the lease is %s; it must be %s or more", c.Lease, shortestLease)
	case c.Drain < 0 || c.Retention < 0 || c.UnknownGraphGrace < 0:
		return fmt.Errorf("drain (%s), retention (%s) and the unknown-graph grace (%s) cannot be negative", c.Drain, c.Retention, c.UnknownGraphGrace)
	case c.InputBytes < 0 || c.SyncReplicas < 0:
		return fmt.Errorf("the input limit (%d) and the replicas to wait for (%d) cannot be negative", c.InputBytes, c.SyncReplicas)
	}
	for _, queue := range c.Queues {
		if err := wire.CheckName("queue", queue); err != nil {
			return err
		}
	}
	if err := c.Retry.Validate(); err != nil {
		return fmt.Errorf("retry policy: %w", err)
	}
	return nil
}
