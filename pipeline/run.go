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
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/typed"
)

// ErrPaused is returned by [Graph.Run] when a node asks a question. Package
// cairntest can answer it.
var ErrPaused = errors.New("the graph paused for an answer, which a run in memory cannot get")

// ErrWaiting is returned by [Graph.Run] when a node waits for a signal, and has no expiry. Package cairntest can send one.
var ErrWaiting = errors.New("the graph waits for a signal, which a run in memory cannot get")

// Run runs the graph in this process, in real time, and stores nothing. It
// returns the last state, also with an error. A node's failure is a
// *failure.NodeError. Each call is a new job, whose effects have new keys.
func (g *Graph[S]) Run(ctx context.Context, input S) (S, error) {
	result := g.run(ctx, input, nil)
	switch result.Status {
	case engine.Paused:
		result.Err = ErrPaused
	case engine.Parked:
		result.Err = ErrWaiting
	}
	if result.State == nil {
		return input, result.Err
	}
	last, err := typed.Decode[S](result.State)
	return last, cmp.Or(result.Err, err)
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

func (g *Graph[S]) run(ctx context.Context, input S, observe func(events.Event)) engine.Result {
	d := sim.Driver{
		Graph: g.def.Graph, Memory: &sim.Memory{}, Options: engine.Options{Clock: clock.Func(time.Now), Observe: observe},
		Job: engine.Job{Namespace: "memory", ID: rand.Text(), Started: time.Now()},
	}
	err := g.Check()
	if err == nil {
		d.Job.Input, err = typed.EncodeState(&input)
	}
	if err != nil {
		refused := engine.Result{Status: engine.Failed, Err: err, Failure: record.NewFailure(err, math.MaxInt)}
		d.Tell(events.Event{Kind: events.JobStarted})
		d.Tell(sim.LastEvent(refused))
		return refused
	}
	result, _ := d.Run(ctx) // only a Paused function can fail
	return result
}
