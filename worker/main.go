package worker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/tracing/otlp"
	"github.com/cairn/cairn/pipeline"
)

func init() { launch.AddWorker = addFlags }

// Main is a whole worker program around graphs. It reads flags and CAIRN_*
// variables, waits for the servers, logs, serves health and metrics, drains on
// SIGTERM or SIGINT, and ends the process. Run the program with --help for the flags.
//
// A program with flags or connections of its own uses [New].
func Main(graphs ...pipeline.AnyGraph) {
	name := filepath.Base(os.Args[0])
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run jobs from Cairn's queues",
		Long: `Run jobs from Cairn's queues, until SIGTERM or SIGINT starts a drain.

Every flag also reads CAIRN_<FLAG>, such as CAIRN_CONCURRENCY.
To try it with nothing installed, start "worker --dev" first.`,
		Example: fmt.Sprintf("  %[1]s --queue default --queue refunds --listen :9090\n"+
			"  %[1]s --nats nats://nats:4222 --redis redis://redis:6379", name),
		Args: cli.Args(),
	}
	where := servers.AddFlags(cmd.Flags())
	settings, logs := addFlags(cmd, where), cli.AddLog(cmd)
	cli.AddJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := settings.Check(); err != nil {
			return err
		}
		log := logs.Logger(cmd)
		s, err := where.Keep(name, log)
		if err != nil {
			return err
		}
		defer s.Close()
		return settings.Run(cmd.Context(), s, log, graphs)
	}
	cli.Main(cmd)
}

// Run implements launch.Worker.
func (f *flags) Run(ctx context.Context, s *servers.Servers, log zerolog.Logger, graphs []pipeline.AnyGraph) error {
	paceCollector()
	defer otlp.Start("cairn-worker", log)()
	config := f.config()
	config.NATS, config.Redis, config.Logger = s.NATS, s.Redis, &log
	w, err := New(config, graphs...)
	if err != nil {
		return err
	}
	// Before the wait for the servers, so that a liveness probe passes during an outage.
	if f.listen != "" {
		listener, err := net.Listen("tcp", f.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		server := &http.Server{Handler: w.Handler(), ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
		defer server.Close()      //nolint:errcheck // the process is ending
		go server.Serve(listener) //nolint:errcheck // it returns once closed
		log.Info().Stringer("address", listener.Addr()).Msg("serving /healthz, /readyz and /metrics")
	}
	if err := f.where.Await(ctx, s, log); ctx.Err() != nil {
		log.Info().Str("reason", context.Cause(ctx).Error()).Msg("stopped before the servers answered")
		return nil
	} else if err != nil {
		return err
	}
	return w.Run(ctx)
}
