// Package sim runs jobs in memory, with no server.
//
// A [Driver] plays the workers of one job, for pipeline's Run, `cairn graph run` and
// package cairntest alike. [Run] adds a fake clock and an operator, and a [Sweep] adds disturbances.
package sim

import (
	"cmp"
	"context"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Driver hands one job from run to run, as a fleet of workers would.
type Driver struct {
	Graph  *graph.Graph
	Job    engine.Job
	Memory *Memory
	// Options need a Clock. Their Store is Memory, unless it is set.
	Options engine.Options
	Takers  *Takers // or nil

	// Wait spends a long wait, and may move the clock to do so. Nil sleeps.
	Wait func(ctx context.Context, until time.Time) error
	// Paused gets a job that is paused or parked. It may answer questions with Command, send signals, or wait for an expiry.
	// It reports whether the job should run again. Nil leaves the job as it is, unless a signal's wait can expire.
	Paused func(ctx context.Context, paused engine.Result) (again bool, err error)
	// shift, if set, runs each turn of a worker in place of engine.Run. It reports whether another
	// must follow at once. The result's Pending is stored either way.
	shift func(context.Context, engine.Options) (result engine.Result, again bool)

	commands int
}

// Run runs the job until it ends, or stays paused. Its error is that of Paused, and never the job's own.
func (d *Driver) Run(ctx context.Context) (engine.Result, error) {
	d.Job.Queue, d.Job.Labels = cmp.Or(d.Job.Queue, "default"), engine.Labels(ctx, d.Graph, &d.Job)
	d.Tell(events.Event{Kind: events.JobStarted})
	for {
		result, again, err := d.runOnce(ctx)
		if err != nil {
			return result, err
		}
		if !again {
			d.Tell(LastEvent(result))
			return result, nil
		}
	}
}

func (d *Driver) runOnce(ctx context.Context) (result engine.Result, again bool, err error) {
	o := d.Options
	if o.Store == nil {
		o.Store = d.Memory
	}
	if d.Takers != nil {
		d.Takers.now, o.Offers = o.Clock.Now, d.Takers
	}
	d.Job.Records = d.Memory.Records()
	if d.shift != nil {
		result, again = d.shift(ctx, o)
	} else {
		result = engine.Run(ctx, d.Graph, d.Job, o)
	}
	d.Memory.Apply(result.Pending)
	result.Records = d.Memory.Records()

	switch {
	case again:
	case (result.Status == engine.Paused || result.Status == engine.Parked) && d.Takers != nil && d.Takers.finished():
		again = true
	case result.Status == engine.Waiting, result.Status == engine.Parked && d.Paused == nil && !result.Until.IsZero():
		if result.Err = d.WaitUntil(ctx, result.Until); result.Err != nil {
			result.Status = engine.Stopped
		}
		again = result.Err == nil
	case (result.Status == engine.Paused || result.Status == engine.Parked) && d.Paused != nil:
		again, err = d.Paused(ctx, result)
	}
	return result, again, err
}

// WaitUntil spends the time until the job's clock shows until.
func (d *Driver) WaitUntil(ctx context.Context, until time.Time) error {
	if d.Wait != nil {
		return d.Wait(ctx, until)
	}
	return clock.Sleep(ctx, until.Sub(d.Options.Clock.Now()))
}

// Command files an operator's command for the next run.
func (d *Driver) Command(c record.Command) {
	d.commands++
	c.N, c.At = d.commands, d.Options.Clock.Now()
	d.Memory.Apply(c.Batch())
}

// Tell gives the observer an event that a worker would publish.
func (d *Driver) Tell(e events.Event) {
	if observe := d.Options.Observe; observe != nil {
		e.At, e.Job, e.Graph = d.Options.Clock.Now(), d.Job.ID, d.Graph.Name
		observe(e)
	}
}

// LastEvent tells how a run in memory ended.
func LastEvent(r engine.Result) events.Event {
	switch r.Status {
	case engine.Succeeded:
		return events.Event{Kind: events.JobEnded, Status: "succeeded", Data: r.Output}
	case engine.Failed:
		e := r.Failure.Event(events.JobEnded, r.Failure.Node)
		e.Status = "dead"
		return e
	case engine.Undone:
		if r.Failure == nil {
			return events.Event{Kind: events.JobEnded, Status: "cancelled"}
		}
		e := r.Failure.Event(events.JobEnded, r.Failure.Node)
		e.Status = "undone"
		return e
	case engine.Parked:
		return events.Event{Kind: events.JobPaused, Status: "waiting"}
	case engine.Missing:
		return events.Event{Kind: events.JobEnded, Status: "dead", Class: failure.UnknownGraph, Message: r.Err.Error()}
	case engine.Paused, engine.Waiting:
		return events.Event{Kind: events.JobPaused, Status: "paused"}
	default:
		return events.Event{Kind: events.JobEnded, Status: "cancelled"}
	}
}
