package worker

import (
	"context"
	"iter"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// Stranded is an unfinished job that a worker's graphs could not carry on. It has the job's ID, Graph, Queue and Status, and the Reason.
type Stranded = launch.Stranded

// Check yields the jobs in the worker's queues that its graphs could not carry on. Run it
// before a deploy. Dead jobs count, since they can be replayed. It runs no node and
// changes nothing. An error, if there is one, comes last.
func (w *Worker) Check(ctx context.Context) iter.Seq2[Stranded, error] {
	return func(yield func(Stranded, error) bool) {
		seen := map[string]bool{}
		for _, queue := range w.config.Queues {
			// Messages first: a job that leaves the stream meanwhile is then found in Redis.
			var sources []iter.Seq2[*store.Job, error]
			for _, lane := range wire.Lanes(queue) {
				sources = append(sources, w.handover.Unclaimed(ctx, lane))
			}
			for _, unfinished := range append(sources, w.handover.Store.Unfinished(ctx, queue)) {
				for j, err := range unfinished {
					if err != nil {
						yield(Stranded{}, err)
						return
					}
					if reason := w.checkJob(ctx, j); reason != nil && !seen[j.ID] {
						if seen[j.ID] = true; !yield(Stranded{ID: j.ID, Graph: j.Graph, Queue: queue, Status: j.Status, Reason: reason.Error()}, nil) {
							return
						}
					}
				}
			}
		}
	}
}

func (w *Worker) checkJob(ctx context.Context, j *store.Job) error {
	if j.Format.Newer() {
		return store.ErrNewer
	}
	g := w.graphs.Find(j.Graph, j.Version)
	if g == nil {
		return engine.MissingGraph(j.Graph, j.Version)
	}
	return engine.Check(ctx, g, engine.Job{Format: j.Format, ID: j.ID, Input: j.Input, Subgraphs: j.Subgraphs, Records: j.Records, ScheduledAt: j.ScheduledAt},
		engine.Options{Graphs: w.graphs, Limits: graph.Limits(w.config.Limits), Clock: clock.Func(time.Now)})
}
