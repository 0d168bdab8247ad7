package operator

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// TaskStats is the tasks of one name at one moment.
type TaskStats struct {
	Task string `json:"task"`
	// Ready wait for a taker, and Held for their dependency.
	Ready   int64 `json:"ready"`
	Running int64 `json:"running"`
	Held    int64 `json:"held"`
	// Demand is the tasks that a taker could be busy with now: ready or running.
	Demand      int64     `json:"demand"`
	OldestReady time.Time `json:"oldest_ready,omitzero"`
	// AskedAt is about when a taker last asked, if one has in the last ten minutes.
	AskedAt time.Time `json:"asked_at,omitzero"`
	// Offered tells a name that jobs have lately used from one that only a taker has.
	Offered bool `json:"-"`
}

// Tasks describes the named tasks, or all that are offered or asked for.
func (c *Client) Tasks(ctx context.Context, names ...string) ([]TaskStats, error) {
	counts, err := c.Store.CountTasks(ctx, names...)
	all := make([]TaskStats, len(counts))
	for i, n := range counts {
		all[i] = TaskStats{Task: n.Name, Ready: n.Ready, Running: n.Taken, Held: n.Held, Demand: n.Ready + n.Taken, OldestReady: n.Oldest, AskedAt: n.Asked, Offered: n.Offered}
	}
	return all, err
}

// mostShownOffers bounds the reads for one job's record. Its further waits show without their progress.
const mostShownOffers = 100

// withTakers adds to a record what only its tasks' offers know.
func (c *Client) withTakers(ctx context.Context, j *store.Job, r *jobs.Record) error {
	if !slices.ContainsFunc(r.Waits, func(w progress.Wait) bool { return w.Reason == progress.Task }) {
		return nil
	}
	offered, read := map[string]store.OfferRef{}, 0
	for _, e := range j.Records.Offered() {
		offered[e.Key()] = store.RefOf(j.ID, &e)
	}
	for i := range r.Waits {
		w := &r.Waits[i]
		ref, found := offered[w.Key]
		if !found || w.Reason != progress.Task {
			continue
		} else if read++; read > mostShownOffers {
			w.Message = "not read"
			continue
		}
		o, err := c.Store.ReadOffer(ctx, ref, true)
		if err != nil {
			return err
		}
		switch w.Progress = o.Shown(o.Progress); {
		case o.Kind != "":
			w.Message = "it has ended, and the job is yet to go on"
		case o.Taken:
			node := w.Node[:strings.IndexAny(w.Node+"/", "[/")]
			if n := slices.IndexFunc(r.Nodes, func(n progress.Node) bool { return n.Name == node && n.State == progress.Waiting }); n >= 0 {
				r.Nodes[n].State = progress.Running
			}
			if w.TakenAt = o.TakenAt; o.Limit > 0 {
				w.Until = o.TakenAt.Add(o.Limit)
			}
		case !o.Held.IsZero() && o.Gate != nil:
			w.Dependency = o.Gate.Name
		}
	}
	return nil
}
