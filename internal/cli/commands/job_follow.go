package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/jobs"
)

func jobWaitCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wait ID",
		Short:   "Wait until a job has ended or paused, and show it",
		Long:    "Wait until a job has ended or paused, and show it. It exits 1 unless the job succeeded.",
		Example: "  cairn job wait order-42 --timeout 5m --json | jq .output",
	}
	timeout := cli.AddTimeout(cmd.Flags())
	cmd.RunE = where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
		f := &follower{cmd: cmd, servers: s, id: args[0]}
		if err := f.follow(timeout, nil); err != nil {
			return err
		}
		return errors.Join(printRecord(cmd, f.record), f.verdict())
	})
	return cmd
}

func jobWatchCommand(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch ID",
		Short: "Print a job's history, and then its events as they happen",
		Long: `Print a job's history, and then its events as they happen, until it has ended
or paused. It exits 1 unless the job succeeded.`,
		Example: "  cairn job watch order-42",
	}
	timeout := cli.AddTimeout(cmd.Flags())
	cmd.RunE = where.With(func(cmd *cobra.Command, s *servers.Servers, args []string) error {
		f := &follower{cmd: cmd, servers: s, id: args[0]}
		t := &timeline{cmd: cmd, id: f.id, told: map[moment]bool{}}
		if err := f.follow(timeout, t); err != nil {
			return err
		}
		t.end(f.record)
		return errors.Join(t.err, f.verdict())
	})
	return cmd
}

// follower reads Redis itself, so that it needs no worker to answer.
type follower struct {
	cmd     *cobra.Command
	servers *servers.Servers
	id      string
	record  jobs.Record
	noted   string // the last reason for waiting that was printed
}

// follow returns once f.record has settled. t may be nil.
func (f *follower) follow(timeout *cli.Timeout, t *timeline) error {
	ctx, cancel := timeout.Bound(f.cmd.Context())
	defer cancel()
	var watch func(events.Event) bool
	if t != nil {
		watch = t.print
	}
	err := f.servers.Operator.Namespace.Follow(ctx, f.servers.NATS, f.id, func() (bool, error) {
		settled, err := f.load(ctx, t != nil && !t.begun)
		if t != nil {
			t.begin(f.record)
		}
		return settled, err
	}, watch)
	if err != nil {
		return cli.WaitError(ctx, f.id, err)
	}
	return nil
}

// load reads the whole job, which may be large, only if asked to or once it has settled.
func (f *follower) load(ctx context.Context, whole bool) (settled bool, err error) {
	c := f.servers.Operator
	j, err := c.Store.Peek(ctx, f.id)
	if err == nil && (whole || j.Status.Settled()) {
		f.record, err = c.Inspect(ctx, f.id)
		settled = err == nil && f.record.Status.Settled()
	}
	switch {
	case errors.Is(err, jobs.ErrUnknown):
		f.note(fmt.Sprintf("Job %q is %v. Waiting for it.", f.id, jobs.ErrUnknown))
	case err != nil && ctx.Err() == nil && f.servers.Redis.Ping(ctx).Err() != nil:
		f.note("Redis does not answer. Waiting for it.")
	default:
		return settled, err
	}
	return false, nil
}

func (f *follower) note(reason string) {
	if reason != f.noted {
		f.noted = reason
		fmt.Fprintln(f.cmd.ErrOrStderr(), reason)
	}
}

func (f *follower) verdict() error {
	if f.record.Status == jobs.Succeeded {
		return nil
	}
	return &jobs.StatusError{Record: f.record}
}

// timeline prints a job's history and then its live events, without those that are in both.
type timeline struct {
	cmd   *cobra.Command
	id    string
	begun bool
	told  map[moment]bool // the history's
	last  events.Kind
	err   error
}

// moment is as much of an event as the history keeps exactly.
type moment struct {
	kind events.Kind
	node string
	at   int64
}

func momentOf(e events.Event) moment { return moment{e.Kind, e.Node, e.At.UnixMilli()} }

func (t *timeline) begin(r jobs.Record) {
	if t.begun {
		return
	}
	t.begun = true
	for _, e := range r.History {
		t.print(e)
	}
	for _, w := range r.Waits {
		if w.Progress != nil {
			t.print(events.Event{Kind: events.Progress, At: time.Now(), Graph: r.Graph, Node: w.Node, Data: w.Progress})
		}
	}
	for _, e := range r.History {
		t.told[momentOf(e)] = true
	}
}

func (t *timeline) print(e events.Event) bool {
	if t.told[momentOf(e)] {
		return true
	}
	if e.Job, t.last = t.id, e.Kind; cli.JSON(t.cmd) {
		t.err = cli.PrintJSON(t.cmd.OutOrStdout(), e)
	} else {
		show.Event(t.cmd.OutOrStdout(), e)
	}
	return t.err == nil
}

// end prints how the job settled, if that event was missed.
func (t *timeline) end(r jobs.Record) {
	e := events.Event{Kind: events.JobEnded, At: r.EndedAt, Graph: r.Graph, Status: string(r.Status)}
	if r.Status == jobs.Paused {
		e.Kind = events.JobPaused
	}
	if e.At.IsZero() {
		e.At = time.Now()
	}
	if t.last != e.Kind {
		t.print(e)
	}
}
