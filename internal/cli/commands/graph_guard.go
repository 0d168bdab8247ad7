package commands

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/outbound"
)

const allowFlag = "allow-real-calls-to"

// callGuard keeps a job that `graph run --from` continues away from the real providers.
type callGuard struct {
	allowed outbound.Local
	// natsTyped says that --nats is on the command line. Otherwise it is likely to be the server that the job was exported from.
	natsTyped bool
	secrets   redact.Secrets
	stop      context.CancelCauseFunc
}

func (f *runFlags) guard(cmd *cobra.Command) (*callGuard, error) {
	switch flag := cmd.Flags().Lookup(allowFlag); {
	case !flag.Changed:
	case f.from == "" && cli.Typed(flag):
		return nil, cli.Usagef("--%s goes only with --from; any other run may call every host", allowFlag)
	case f.from != "" && !cli.Typed(flag):
		return nil, cli.Usagef("--%s is not read from the environment, where it would allow every later run too; unset its variable, and type it", allowFlag)
	}
	g := &callGuard{natsTyped: cli.Typed(cmd.Flag("nats"))}
	for _, host := range f.allowed {
		if err := g.allowed.Add(host); err != nil && f.from != "" {
			return nil, cli.Usagef("--%s: %w", allowFlag, err)
		}
	}
	return g, nil
}

// hide is for the environment's secrets, since one may be part of a host's name.
func (g *callGuard) hide(variables []string) {
	for _, name := range variables {
		g.secrets.Add(os.Getenv(name), "${env."+name+"}")
	}
}

// run ends the whole run at the first refusal. As a node's failure it could be
// retried, handled, tolerated or undone, and the run would show what the job never did.
func (g *callGuard) run(ctx context.Context, s *session) error {
	ctx, g.stop = context.WithCancelCause(ctx)
	defer g.stop(nil)
	for _, loaded := range s.graphs.All() {
		g.watch(loaded, s)
	}
	err := s.run(ctx)
	if refused, ok := errors.AsType[*refusedCall](context.Cause(ctx)); ok {
		return refused
	}
	return err
}

// watch puts the check into the context of each node, and of an agent's tools.
func (g *callGuard) watch(loaded *graph.Graph, s *session) {
	for _, n := range loaded.Nodes {
		if n.Child != nil {
			g.watch(n.Child, s)
		}
		if run := n.Run; run != nil {
			n.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
				return run(egress.With(ctx, func(server *url.URL) error { return g.check(s, t.Node, server) }), t)
			}
		}
	}
}

func (g *callGuard) check(s *session, node string, server *url.URL) error {
	refused := &refusedCall{job: s.Job.ID, node: node, host: g.secrets.Replace(server.Host)}
	switch isNATS := server.Scheme != "http" && server.Scheme != "https"; {
	case !g.allowed.Allows(server):
		refused.why = "is not a loopback address"
		refused.fix = "Point the graph's env (or --nats) at a test server on 127.0.0.1. If that host is safe to call, name it with --" + allowFlag + " HOST"
	case isNATS && !g.natsTyped:
		refused.why, refused.fix = "may be a port that is forwarded to production's NATS", "Name a test server with --nats, on the command line"
	default:
		return nil
	}
	s.refused.Store(true)
	g.stop(refused)
	return &failure.Error{Class: failure.Invalid, Message: "the call may reach production", Outcome: failure.DidNotHappen}
}

type refusedCall struct{ job, node, host, why, fix string }

// Error does not put the host after the flag, so that there is no line to paste unread.
func (r *refusedCall) Error() string {
	return fmt.Sprintf("stopped before node %q called %s, which %s. This run has the real data and idempotency keys of job %q: "+
		"a real provider would act on the call, and the job would have no record of it. %s", r.node, r.host, r.why, r.job, r.fix)
}
