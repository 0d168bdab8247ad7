package commands

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/operator/doctor"
	"github.com/cairn/cairn/internal/serve"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/telemetry/otlp"
)

type serveFlags struct {
	where     *servers.Flags
	log       *cli.Log
	listen    string
	access    serve.Access
	retention time.Duration
	mail      *store.MailLimits
}

// Serve returns `cairn serve`.
func Serve(where *servers.Flags) *cobra.Command {
	s := &serveFlags{where: where}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the operator's page and the HTTP API",
		Long: `Serve the operator's page and the HTTP API.

It also answers producers and takers over NATS, delivers signals and wakes overdue jobs, so
all that goes on while no worker is alive.
/healthz, /readyz, /demand and /metrics need no token.

With no token, whoever reaches it is an operator, so it listens on loopback only.`,
		Example: `  cairn serve
  CAIRN_OPERATOR_TOKEN=... CAIRN_PRODUCER_TOKEN=... cairn serve --listen :8080 --allow-host cairn.example.com`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&s.listen, "listen", serve.DefaultAddress, "the `address` to listen on")
	flags.StringVar(&s.access.ProducerToken, "producer-token", "",
		"the `token` to enqueue, get, wait, cancel, resume and signal; safer in CAIRN_PRODUCER_TOKEN")
	flags.StringVar(&s.access.TaskToken, "task-token", "", "the `token` to take, beat and finish tasks, and nothing else; safer in CAIRN_TASK_TOKEN")
	flags.StringVar(&s.access.OperatorToken, "operator-token", "", "the `token` for everything; safer in CAIRN_OPERATOR_TOKEN")
	flags.StringSliceVar(&s.access.Hosts, "allow-host", nil, "a `name` that clients reach this server by, besides localhost; repeatable")
	cli.Duration(flags, &s.retention, "retention", serve.DefaultRetention, "how long a job that was cancelled before it started is kept")
	s.mail, s.log = servers.AddMailFlags(flags), cli.AddLog(cmd)
	return cmd
}

func (s *serveFlags) run(cmd *cobra.Command) error {
	if err := s.access.Check(s.listen); err != nil {
		return cli.Usagef("%w", err)
	} else if s.mail.Lifetime == 0 {
		return cli.Usagef("--signal-lifetime cannot be 0")
	}
	log := s.log.Logger(cmd)
	defer otlp.Start("cairn-serve", log)()
	both, err := s.where.Keep("cairn serve", log)
	if err != nil {
		return err
	}
	defer both.Close()
	server, err := serve.Listen(serve.Config{
		Address: s.listen, NATS: both.NATS, Redis: both.Redis, Namespace: s.where.NATS.Namespace, Domain: s.where.NATS.Domain,
		Access: s.access, Retention: s.retention, Mail: *s.mail, Logger: log,
	})
	if err != nil {
		return err
	}
	log.Info().Str("url", server.URL()).Msg("serving the page and the HTTP API")

	// It listens before the servers answer, so that a liveness probe passes during their outage.
	running, ctx := errgroup.WithContext(cmd.Context())
	running.Go(func() error { return server.Run(ctx) })
	running.Go(func() error {
		err := s.where.Await(ctx, both, log)
		if err == nil {
			namePermissions(ctx, both, log)
		} else if !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	return running.Wait()
}

// namePermissions logs those that are missing. The rest of the page and the API still work.
func namePermissions(ctx context.Context, both *servers.Servers, log zerolog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	denied, _ := doctor.Permissions(ctx, both.Operator.Client, both.Redis, doctor.Role{}) // the sweep reports an outage
	for _, f := range denied {
		log.Warn().Msg(f.String())
	}
}
