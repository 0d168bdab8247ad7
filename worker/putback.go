package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

const (
	// quickTurnsPerSecond bounds how often a worker passes jobs straight on, in search of one that has their graph.
	quickTurnsPerSecond = 500
	// turnsPerWorker is how often each worker may get such a job in a row, before it waits a while.
	turnsPerWorker = 5
	// peersFresh is how long a reading of the live workers serves.
	peersFresh = time.Second
)

// putBack leaves a job for a worker that has its graph. If none has had it for the grace period, the job is dead-lettered.
func (j *job) putBack(result engine.Result) error {
	w, now := j.w, j.lease.Now()
	first, grace := j.stored.MissingSince.IsZero(), w.config.UnknownGraphGrace
	since := cmp.Or(j.stored.MissingSince, now)
	live, err := w.livePeers(now.Sub(since) >= grace)
	if errors.Is(err, store.ErrDenied) {
		return err
	}
	need, _ := errors.AsType[*engine.Need](result.Err)
	able := slices.ContainsFunc(live, func(p store.Presence) bool { return p.ID != w.id && j.couldRunOn(p, need) })
	if able || err != nil {
		// Enough of the time counts for the wait to grow, and the rest is left for that worker to restart in.
		since = now.Add(-min(now.Sub(since), grace/2, time.Minute))
	} else if now.Sub(since) >= grace {
		return j.storeResult(j.fail(failure.New(failure.UnknownGraph,
			fmt.Sprintf("no worker could run this job of graph %q within %s: %v", j.stored.Graph, grace, result.Err))))
	}
	// Soon at first, when a rolling deploy is the likely reason.
	wait := min(max(now.Sub(since)/4, 500*time.Millisecond), 15*time.Second)
	if !able && err == nil {
		wait = min(wait, grace-now.Sub(since))
	}
	release := store.Release{Status: jobs.Waiting, Due: now.Add(wait), MissingSince: since, Batch: result.Pending}
	// JetStream deals messages to the open pulls in turn, so one round finds an able worker that has a free slot.
	if able && j.ticket == nil && j.meta.NumDelivered%uint64(turnsPerWorker*len(live)) != 0 && w.peers.quickTurns.Allow() {
		release.Status, release.Due = jobs.Queued, time.Time{}
	}
	if able && j.ticket != nil { // any worker may take it next, and this one should not at once
		release.Due = now.Add(min(wait, lookEvery))
	}
	if first {
		return j.handBack(result, release)
	}
	return j.release(release)
}

// couldRunOn reports whether a worker has what this one lacks for the job.
func (j *job) couldRunOn(p store.Presence, need *engine.Need) bool {
	has := func(name string, version int) bool {
		return len(p.Graphs[name]) > 0 && (version == 0 || slices.Contains(p.Graphs[name], version))
	}
	switch {
	case !slices.Contains(p.Queues, j.stored.Queue), max(p.Format, 1) < j.stored.Format, !has(j.stored.Graph, j.stored.Version):
		return false
	case need.Unfit == "":
		return has(need.Graph, need.Version) || slices.Contains(p.Subgraphs, heldBy(j.stored.Graph, j.stored.Version, need.Graph, need.Version))
	case need.Outline == "":
		return !slices.Contains(p.Outlines, need.Unfit)
	}
	return need.Outline != need.Unfit && slices.Contains(p.Outlines, need.Outline)
}

// heldBy names a subgraph that only the nodes of one graph hold.
func heldBy(owner string, ownerVersion int, name string, version int) string {
	return store.GraphName(owner, ownerVersion) + "/" + store.GraphName(name, version)
}

// peers is what a worker knows of the others.
type peers struct {
	quickTurns *rate.Limiter

	mu   sync.Mutex
	live []store.Presence
	read time.Time
}

// livePeers returns the live workers, this one among them. latest rules out an earlier reading.
func (w *Worker) livePeers(latest bool) ([]store.Presence, error) {
	asked := time.Now()
	w.peers.mu.Lock()
	defer w.peers.mu.Unlock()
	if age := asked.Sub(w.peers.read); age >= peersFresh || latest && age > 0 {
		began := time.Now()
		live, err := w.store.Workers(w.storing)
		if err != nil {
			return nil, err
		}
		w.peers.live, w.peers.read = live, began
	}
	return w.peers.live, nil
}

// anyoneHas reports true unless no live worker is known to have a version of a graph. latest is as for livePeers.
func (w *Worker) anyoneHas(graph string, version int, latest bool) bool {
	live, err := w.livePeers(latest)
	return err != nil || slices.ContainsFunc(live, func(p store.Presence) bool { return slices.Contains(p.Graphs[graph], version) })
}

// presence describes the worker to the others, and returns its graphs' shapes.
func (w *Worker) presence() (store.Presence, []graph.Shape) {
	p := store.Presence{ID: w.id, Queues: w.config.Queues, Concurrency: w.config.Concurrency, Graphs: map[string][]int{}, Format: record.Newest}
	p.Schedules = map[string]string{}
	for name, spec := range w.declared() {
		p.Schedules[name] = spec.Digest()
	}
	var shapes []graph.Shape
	for _, g := range w.graphs.All() {
		p.Graphs[g.Name], shapes = append(p.Graphs[g.Name], g.Version), append(shapes, g.Shape())
		for held, i := []*graph.Graph{g}, 0; i < len(held); i++ {
			digest, _ := held[i].Outline()
			p.Outlines = append(p.Outlines, digest)
			for _, n := range held[i].Nodes {
				if n.Child != nil && !slices.Contains(held, n.Child) {
					held, p.Subgraphs = append(held, n.Child), append(p.Subgraphs, heldBy(g.Name, g.Version, n.Child.Name, n.Child.Version))
				}
			}
		}
	}
	return p, shapes
}
