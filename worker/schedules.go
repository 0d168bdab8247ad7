package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/store"
)

// declared returns the schedules of each graph's highest version, by name.
func (w *Worker) declared() map[string]schedule.Spec {
	specs := map[string]schedule.Spec{}
	for name := range w.graphs {
		for _, spec := range w.graphs.Find(name, 0).Schedules {
			specs[spec.Name] = spec
		}
	}
	return specs
}

// declare makes the stored schedules of this worker's graphs agree with them. What is stored stands for as long as any live
// worker declares it, so the two sides of a rolling deploy do not undo each other's work, and with no worker nothing changes.
func (w *Worker) declare(ctx context.Context, own map[string]string) error {
	stored, err := w.handover.Store.DeclaredSchedules(ctx)
	if err != nil {
		return err
	}
	var differing []string
	for name, digest := range own {
		if stored[name] != digest {
			differing = append(differing, name)
		}
	}
	for name, digest := range stored {
		graph, _ := schedule.Declared(name)
		if known := w.graphs[graph] != nil || slices.Contains(w.reload.Earlier, graph); known && own[name] == "" && digest != store.RemovedDigest {
			differing = append(differing, name)
		}
	}
	if len(differing) == 0 {
		return nil
	}
	live, err := w.handover.Store.Workers(ctx)
	if err != nil {
		return err
	}
	specs := w.declared()
	for _, name := range differing {
		spec, mine := specs[name]
		if !slices.ContainsFunc(live, func(p store.Presence) bool {
			return p.Schedules[name] != "" && (!mine || p.Schedules[name] == stored[name])
		}) {
			err = errors.Join(err, w.storeDeclared(ctx, name, spec, w.graphs.Find(spec.Graph, 0)))
		}
	}
	return err
}

// storeDeclared marks the schedule as removed if g is nil.
func (w *Worker) storeDeclared(ctx context.Context, name string, spec schedule.Spec, g *graph.Graph) error {
	err := store.RetryChanged(ctx, func(ctx context.Context) error {
		s, err := w.handover.Store.ReadSchedule(ctx, name)
		switch {
		case errors.Is(err, store.ErrNoSchedule) && g != nil:
			s.State, err = schedule.New(spec, s.Now)
		case err == nil && g != nil:
			err = s.Replace(spec, s.Now)
		}
		if err != nil {
			return err
		} else if s.SetRemoved(g == nil, s.Now); g != nil {
			s.Secret = g.Secret
		}
		return w.handover.Store.SwapSchedule(ctx, s)
	})
	switch {
	case err != nil:
		return err
	case g == nil:
		w.log.Warn().Str("schedule", name).Msg("its graph no longer declares the schedule; it is stopped")
	default:
		w.log.Info().Str("schedule", name).Msg("schedule declared")
	}
	return nil
}
