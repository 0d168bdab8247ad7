package launch

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/store"
)

// Flags is [Settings] as they were typed. Zero means zero here, and the default there.
type Flags struct {
	typed   Settings
	retryOn []string
	listen  string
	mail    *store.MailLimits
	// Checks is set by --check.
	Checks bool
	set    *pflag.FlagSet
	where  *servers.Flags
}

// AddFlags adds a worker's flags to a command.
func AddFlags(cmd *cobra.Command, where *servers.Flags) *Flags {
	f := &Flags{set: cmd.Flags(), where: where}
	set, c, usual := f.set, &f.typed, Settings{}.WithDefaults()
	set.StringSliceVar(&c.Queues, "queue", usual.Queues, "a queue's `name`; repeatable")
	cli.Positive(set, &c.Concurrency, "concurrency", usual.Concurrency, "jobs at once, per queue")
	cli.Duration(set, &c.Lease, "lease", usual.Lease, "how soon a dead worker's jobs move on")
	cli.Duration(set, &c.Drain, "drain", usual.Drain, "on SIGTERM: time for running nodes to finish")
	cli.Duration(set, &c.Retention, "retention", usual.Retention, "how long finished jobs, and so their ids, are kept")
	cli.Duration(set, &c.UnknownGraphGrace, "unknown-graph-grace", usual.UnknownGraphGrace,
		"how long a job waits for a worker that has its graph")
	set.StringVar(&f.listen, "listen", "", "serve /healthz, /readyz and /metrics at this `address`, such as :9090")
	set.BoolVar(&c.NodeEvents, "node-events", false, "publish every node's events, not only those of watched jobs")
	set.IntVar(&c.SyncReplicas, "sync-replicas", 0, "the fewest Redis replicas that must have each write (default: those that are up)")
	set.BoolVar(&c.SyncLog, "sync-log", false, "wait for Redis's append-only log before each unkeyed call and each ack (Redis 7.2 or later)")
	set.BoolVar(&c.AcceptDataLoss, "accept-data-loss", false, "run on servers whose settings lose data, such as a Redis that evicts keys")
	set.BoolVar(&f.Checks, "check", false, "run nothing: name the unfinished jobs that these graphs could not carry on, and exit 1 if there are any")
	f.addRetry()
	f.addLimits(usual.InputBytes, usual.BacklogBytes)
	f.mail = servers.AddMailFlags(set)
	return f
}

func (f *Flags) addRetry() {
	set, p, usual := f.set, &f.typed.Retry, policy.Default()
	cli.Positive(set, &p.Attempts, "attempts", usual.Attempts, "failures of a node before its job is dead-lettered")
	cli.Duration(set, &p.Backoff, "backoff", usual.Backoff, "the wait before the first retry")
	set.Float64Var(&p.Factor, "factor", usual.Factor, "multiplies the wait after each failure")
	cli.Duration(set, &p.MaxBackoff, "max-backoff", usual.MaxBackoff, "the longest wait")
	set.Float64Var(&p.Jitter, "jitter", usual.Jitter, "each wait varies by this share either way, 0 to 1")
	cli.Duration(set, &p.For, "retry-for", 0, "start no retry later than this after a node's first failure")
	set.StringSliceVar(&f.retryOn, "retry-on", nil, "failure `classes` to retry, or any (default transient,rate_limited,timeout)")
	cli.Group(set, "Retry flags (a graph's or a node's own policy comes first)",
		"attempts", "backoff", "factor", "max-backoff", "jitter", "retry-for", "retry-on")
}

func (f *Flags) addLimits(inputBytes, backlogBytes int) {
	set, l, usual := f.set, &f.typed.Limits, graph.DefaultLimits()
	cli.Positive(set, &f.typed.InputBytes, "max-input-bytes", inputBytes, "bytes of a job's input")
	cli.Positive(set, &l.StateBytes, "max-state-bytes", usual.StateBytes, "bytes of a job's state, and of one response")
	cli.Positive(set, &l.JobBytes, "max-job-bytes", 0, "bytes that one job has in Redis (default 128 MiB, or eight times the state's limit)")
	cli.Positive(set, &f.typed.InFlightBytes, "max-inflight-bytes", 0, "bytes of memory for all running jobs; past it, they wait (default: half of the memory limit)")
	cli.Positive(set, &f.typed.BacklogBytes, "max-backlog-bytes", backlogBytes, "bytes of the jobs that wait in Redis for their turn, per queue and priority")
	cli.Positive(set, &l.ErrorBytes, "max-error-bytes", usual.ErrorBytes, "bytes of stored error text; the rest is cut")
	cli.Positive(set, &l.Nesting, "max-nesting", usual.Nesting, "levels of JSON")
	cli.Positive(set, &l.Steps, "max-steps", usual.Steps, "steps of a job")
	cli.Positive(set, &l.Visits, "max-visits", 0, "visits of one node (default: bounded by steps)")
	cli.Positive(set, &l.Items, "max-items", usual.Items, "items in one fan-out")
	cli.Positive(set, &l.Depth, "max-depth", usual.Depth, "levels of subgraphs")
	cli.Positive(set, &l.Retries, "max-retries", 0, "retries of a job and its subgraphs (default 1000, and 10 a fan-out item)")
	cli.Duration(set, &l.Time, "max-time", 0, "time for a job, waits included")
	cli.Group(set, "Limit flags (a graph's own limits come first)", "max-input-bytes", "max-state-bytes", "max-job-bytes",
		"max-inflight-bytes", "max-backlog-bytes", "max-error-bytes", "max-nesting", "max-steps", "max-visits", "max-items", "max-depth", "max-retries", "max-time")
}

// Check refuses settings that make no sense, before anything is started.
func (f *Flags) Check() error {
	c := f.typed
	for _, setting := range []struct {
		flag string
		zero bool
	}{
		{"lease", c.Lease == 0}, {"retention", c.Retention == 0}, {"signal-lifetime", f.mail.Lifetime == 0},
		{"backoff", c.Retry.Backoff == 0}, {"max-backoff", c.Retry.MaxBackoff == 0}, {"factor", c.Retry.Factor == 0},
	} {
		if setting.zero {
			return cli.Usagef("--%s cannot be 0", setting.flag)
		}
	}
	if _, _, err := net.SplitHostPort(f.listen); err != nil && f.listen != "" {
		return cli.Usagef("--listen is %q; use HOST:PORT, or :PORT for every interface", f.listen)
	}
	if err := f.settings().WithDefaults().Validate(); err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

func (f *Flags) settings() Settings {
	c := f.typed
	c.Namespace, c.Domain = f.where.NATS.Namespace, f.where.NATS.Domain
	c.SignalLifetime, c.MailboxSignals, c.MailboxBytes = f.mail.Lifetime, f.mail.Signals, f.mail.Bytes
	c.Drain = cmp.Or(c.Drain, time.Nanosecond)
	c.UnknownGraphGrace = cmp.Or(c.UnknownGraphGrace, time.Nanosecond)
	c.Retry.NoJitter = c.Retry.Jitter == 0
	if !f.set.Changed("max-backoff") {
		c.Retry.MaxBackoff = 0 // the default gives way to a longer --backoff
	}
	if slices.Contains(f.retryOn, "any") {
		c.Retry.If = failure.Always
		return c
	}
	for _, class := range f.retryOn {
		c.Retry.On = append(c.Retry.On, failure.Class(class))
	}
	return c
}
