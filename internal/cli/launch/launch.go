// Package launch is what worker.Main and cmd/worker share: a worker's flags, its
// settings and the process around it. Package worker imports it, so Run takes a constructor.
package launch

import (
	"context"
	"fmt"
	"iter"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/telemetry/otlp"
)

// Worker is what [Flags.Run] needs of a *worker.Worker.
type Worker interface {
	Handler() http.Handler
	Run(ctx context.Context) error
	Check(ctx context.Context) iter.Seq2[Stranded, error]
}

// Run makes a worker, waits for the servers, works until ctx ends, and drains.
func (f *Flags) Run(ctx context.Context, s *servers.Servers, log zerolog.Logger, newWorker func(Settings) (Worker, error)) error {
	limitMemory()
	paceCollector()
	defer otlp.Start("cairn-worker", log)()
	settings := f.settings()
	settings.NATS, settings.Redis, settings.Logger = s.NATS, s.Redis, &log
	w, err := newWorker(settings)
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
