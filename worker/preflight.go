package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/operator/doctor"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// ErrDataLoss means that a server is set up in a way that loses jobs or repeats them. The
// error that wraps it says how to fix that. [Config].AcceptDataLoss runs the worker all the same.
var ErrDataLoss = errors.New("the servers' settings lose data")

// preflight waits until both servers answer, and returns an error if no job should run on them.
func (w *Worker) preflight(ctx context.Context) error {
	var findings []doctor.Finding
	err := retry.Do(ctx, pullBackoff, func(ctx context.Context) (err error) {
		findings, err = w.examine(ctx)
		_, denied := errors.AsType[*fatal](err)
		switch {
		case w.config.NATS.IsClosed():
			return errors.Join(nats.ErrConnectionClosed, w.config.NATS.LastError())
		case err == nil, denied, errors.Is(err, store.ErrWrongMode), errors.Is(err, store.ErrDenied), errors.Is(err, wire.ErrForeignStream):
			return err
		}
		w.outageLog.Warn().Err(err).Msg("cannot start yet; trying again")
		return retry.RetryableError(err)
	})
	if err != nil {
		return err
	}
	var losses []string
	for _, f := range findings {
		if f.LosesData && !w.config.AcceptDataLoss {
			losses = append(losses, f.String())
		} else {
			w.logFinding(f)
		}
	}
	if len(losses) > 0 {
		return fmt.Errorf("%w. %s. To run all the same, give --accept-data-loss, or set Config.AcceptDataLoss", ErrDataLoss, strings.Join(losses, ". "))
	}
	return w.store.CheckSync(ctx)
}

func (w *Worker) logFinding(f doctor.Finding) {
	line := w.log.Warn
	if f.Severity == doctor.Unchecked {
		line = w.log.Debug
	}
	line().Str("setting", f.Setting).Str("fix", f.Fix).Msg(f.Subject + ": " + f.Problem)
}

// examine fails with a *fatal if a permission is missing that jobs need.
func (w *Worker) examine(ctx context.Context) ([]doctor.Finding, error) {
	c, h := w.config, w.handover
	if !c.NATS.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := h.Store.Ping(ctx); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	denied, err := doctor.Permissions(ctx, h, c.Redis, doctor.Role{Queues: c.Queues, Graph: w.graphs.All()[0].Name,
		Orders: slices.ContainsFunc(w.graphs.All(), func(g *graph.Graph) bool { return g.Order != nil })})
	if err != nil {
		return nil, err
	}
	if first := slices.IndexFunc(denied, func(f doctor.Finding) bool { return f.Severity == doctor.Danger }); first >= 0 {
		for _, f := range slices.Concat(denied[:first], denied[first+1:]) {
			w.logFinding(f)
		}
		return nil, &fatal{errors.New(denied[first].String())}
	}
	if err := h.Namespace.EnsureStreams(ctx, h.JS, wire.StreamOptions{InputBytes: c.InputBytes}); err != nil {
		return nil, err
	}
	settings, err := doctor.Examine(ctx, h, c.Redis, doctor.Needs{Queues: c.Queues, SyncReplicas: c.SyncReplicas, SyncLog: c.SyncLog})
	return append(denied, settings...), err
}
