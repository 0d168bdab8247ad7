package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
)

// ErrPaused is returned by [Graph.Run] when a node asks a question. Package
// cairntest can answer it.
var ErrPaused = errors.New("the graph paused for an answer, which a run in memory cannot get")

// Run runs the graph in this process, in real time, and stores nothing. It
// returns the last state, also with an error. A node's failure is a
// *failure.NodeError. Each call is a new job, whose effects have new keys.
func (g *Graph[S]) Run(ctx context.Context, input S) (S, error) {
	outcome := g.run(ctx, input, func(events.Event) {})
	if outcome.Status == engine.Paused {
		outcome.Err = ErrPaused
	}
	if outcome.State == nil {
		return input, outcome.Err
	}
	last, err := bridge.Decode[S](outcome.State)
	return last, cmp.Or(outcome.Err, err)
}

// Events is [Graph.Run] that yields what happens. The last event is
// [events.JobEnded], whose Data is the output if the job succeeded, or
// [events.JobPaused]. Leaving the loop early cancels the run.
func (g *Graph[S]) Events(ctx context.Context, input S) iter.Seq[events.Event] {
	return func(yield func(events.Event) bool) {
		ctx, cancel := context.WithCancel(ctx)
		// A queue, so that a slow reader never eats into a node's time limit.
		var mu sync.Mutex
		var queue []events.Event
		arrived, done := make(chan struct{}, 1), make(chan struct{})
		go func() {
			defer close(done)
			g.run(ctx, input, func(e events.Event) {
				mu.Lock()
				queue = append(queue, e)
				mu.Unlock()
				select {
				case arrived <- struct{}{}:
				default:
				}
			})
		}()
		defer func() { cancel(); <-done }()
		for range arrived {
			mu.Lock()
			batch := queue
			queue = nil
			mu.Unlock()
			for _, e := range batch {
				if !yield(e) || e.Kind == events.JobEnded || e.Kind == events.JobPaused {
					return
				}
			}
		}
	}
}

func (g *Graph[S]) run(ctx context.Context, input S, observe func(events.Event)) (outcome engine.Outcome) {
	job := engine.Job{Namespace: "memory", ID: rand.Text(), Started: time.Now()}
	tell := func(e events.Event) {
		e.At, e.Job, e.Graph = time.Now(), job.ID, g.def.graph.Name
		observe(e)
	}
	tell(events.Event{Kind: events.JobStarted})
	defer func() { tell(outcome.Event()) }()

	graph, err := engine.Build(g)
	if err == nil {
		job.Input, err = bridge.EncodeState(&input)
	}
	if err != nil {
		return engine.Outcome{Status: engine.Failed, Err: err, Failure: engine.NewFailure(err, math.MaxInt)}
	}
	return new(engine.Memory).Run(ctx, graph, job, engine.Options{Observe: observe}, engine.SleepUntil)
}
