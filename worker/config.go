package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// Config is a worker's settings. Only NATS and Redis are required.
type Config struct {
	// NATS should reconnect for ever (nats.MaxReconnects(-1) and nats.IgnoreAuthErrorAbort): the worker stops if it closes.
	NATS *nats.Conn
	// Redis should have ContextTimeoutEnabled, so that a hung server cannot hold up a heartbeat.
	// A cluster's should have a DialTimeout and a ReadTimeout of about 2s, which bound how late it finds a new primary.
	Redis     redis.UniversalClient
	Namespace string   // default "cairn"
	Domain    string   // JetStream's, where NATS is a leaf node and the streams are on its hub
	Queues    []string // default "default"

	Concurrency       int           // jobs at once, per queue; default 64
	Lease             time.Duration // how soon a dead worker's jobs move on; default 15s
	Drain             time.Duration // for running nodes to finish once Run's context ends; default 25s
	Retention         time.Duration // of finished jobs, and so of their ids; default 24h
	UnknownGraphGrace time.Duration // before a job that no worker can run is dead-lettered; default 15m

	Retry      failure.Policy  // defaults, which a graph or a node can override
	Limits     pipeline.Limits // defaults, which a graph can override
	InputBytes int             // of one job, and of a job stream that the worker creates; default 512 KiB
	// InFlightBytes is the memory that running jobs may take together, by an estimate from their data. Past it, jobs wait.
	// The default is half of GOMEMLIMIT, of the container's limit or of the machine's memory, whichever is least.
	InFlightBytes int
	// BacklogBytes bounds the jobs that wait in Redis for their first turn, by an order or a tenant, in each queue
	// and priority. Each counts as its input and 1 KiB. Past it, new jobs wait in NATS. The default is 256 MiB.
	BacklogBytes int

	// A mailbox holds the signals of one name and key until waits take them. Whichever worker stores a signal applies these.
	SignalLifetime time.Duration // of one that nobody reads, and of its id; default 7 days
	MailboxSignals int           // default 10,000
	MailboxBytes   int           // default 16 MiB

	// Each write of a job waits for the Redis replicas that are up. SyncReplicas
	// is the fewest that must have it: with fewer, the work stops.
	SyncReplicas int
	// SyncLog makes the worker wait for Redis's append-only log (Redis 7.2 or
	// later), before each call that is unsafe to repeat and before each ack.
	SyncLog bool
	// AcceptDataLoss lets the worker run on servers whose settings lose data, such as a Redis that evicts keys.
	AcceptDataLoss bool

	// NodeEvents publishes every node's events, not only those of watched jobs.
	NodeEvents bool
	// Logger gets the worker's lines. Nodes find it, with their job's fields, through zerolog.Ctx. Default: none.
	// [Slog] makes one of a *slog.Logger.
	Logger *zerolog.Logger
	// Middleware runs around every node. The first is the outermost.
	Middleware []pipeline.Middleware
	// OnDeadLetter gets the record of each job that this worker dead-letters, as operators see it. It is called at least once:
	// again if the worker dies or is stopped meanwhile. The job shows as dead once it returns, or after 5s, when ctx ends.
	OnDeadLetter func(ctx context.Context, job jobs.Record)
}

const shortestLease = launch.ShortestLease

// A field added to Config must be added to launch.Settings too, or these conversions do not compile.

func (c Config) withDefaults() Config { return Config(launch.Settings(c).WithDefaults()) }

func (c Config) validate() error {
	if c.NATS == nil || c.Redis == nil {
		return errors.New("a worker needs both a NATS connection and a Redis client")
	}
	if i := slices.IndexFunc(c.Middleware, func(m pipeline.Middleware) bool { return m == nil }); i >= 0 {
		return fmt.Errorf("middleware %d is nil", i)
	}
	return launch.Settings(c).Validate()
}
