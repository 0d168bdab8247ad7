package launch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// Settings has the fields of worker.Config, which documents them, so that either converts to the other.
type Settings struct {
	NATS      *nats.Conn
	Redis     redis.UniversalClient
	Namespace string
	Domain    string
	Queues    []string

	Concurrency       int
	Lease             time.Duration
	Drain             time.Duration
	Retention         time.Duration
	UnknownGraphGrace time.Duration

	Retry         failure.Policy
	Limits        pipeline.Limits
	InputBytes    int
	InFlightBytes int
	BacklogBytes  int

	SignalLifetime time.Duration
	MailboxSignals int
	MailboxBytes   int

	SyncReplicas   int
	SyncLog        bool
	AcceptDataLoss bool

	NodeEvents   bool
	Logger       *zerolog.Logger
	Middleware   []pipeline.Middleware
	OnDeadLetter func(context.Context, jobs.Record)
}

// ShortestLease leaves a heartbeat time to reach the servers.
const ShortestLease = 200 * time.Millisecond

// WithDefaults fills the fields that are zero.
func (s Settings) WithDefaults() Settings {
	s.Queues = slices.Compact(slices.Sorted(slices.Values(s.Queues)))
	if len(s.Queues) == 0 {
		s.Queues = []string{wire.DefaultQueue}
	}
	s.Concurrency = cmp.Or(s.Concurrency, 64)
	s.Lease = cmp.Or(s.Lease, 15*time.Second)
	s.Drain = cmp.Or(s.Drain, 25*time.Second)
	s.Retention = cmp.Or(s.Retention, 24*time.Hour)
	s.UnknownGraphGrace = cmp.Or(s.UnknownGraphGrace, 15*time.Minute)
	s.InputBytes = cmp.Or(s.InputBytes, wire.DefaultInputBytes)
	s.BacklogBytes = cmp.Or(s.BacklogBytes, 256<<20)
	if s.Logger == nil {
		s.Logger = new(zerolog.Nop())
	}
	return s
}

// Validate checks all but the connections, which a command makes later. Fill the defaults first.
func (s Settings) Validate() error {
	switch {
	case s.Concurrency < 1:
		return fmt.Errorf("concurrency is %d; it must be 1 or more", s.Concurrency)
	case s.Lease < ShortestLease:
		return fmt.Errorf("the lease is %s; it must be %s or more", s.Lease, ShortestLease)
	case s.Drain < 0 || s.Retention < 0 || s.UnknownGraphGrace < 0:
		return fmt.Errorf("drain (%s), retention (%s) and the unknown-graph grace (%s) cannot be negative", s.Drain, s.Retention, s.UnknownGraphGrace)
	case s.SignalLifetime < 0 || s.MailboxSignals < 0 || s.MailboxBytes < 0:
		return fmt.Errorf("a signal's lifetime (%s) and a mailbox's limits (%d signals, %d bytes) cannot be negative", s.SignalLifetime, s.MailboxSignals, s.MailboxBytes)
	case s.InFlightBytes < 0 || s.BacklogBytes < 0:
		return fmt.Errorf("the limits on bytes in flight (%d) and on a backlog (%d) cannot be negative", s.InFlightBytes, s.BacklogBytes)
	case s.InputBytes < 0 || s.SyncReplicas < 0:
		return fmt.Errorf("the input limit (%d) and the replicas to wait for (%d) cannot be negative", s.InputBytes, s.SyncReplicas)
	}
	for _, queue := range s.Queues {
		if err := wire.CheckName("queue", queue); err != nil {
			return err
		}
	}
	if err := policy.Validate(s.Retry); err != nil {
		return fmt.Errorf("retry policy: %w", err)
	}
	return nil
}
