package operator

import (
	"context"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// Inspect is Get with the state of each node, what the job waits for, and its steps.
func (c *Client) Inspect(ctx context.Context, id string) (jobs.Record, error) {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	return c.Explain(ctx, j)
}

// Explain is Inspect for a job that has been loaded whole.
func (c *Client) Explain(ctx context.Context, j *store.Job) (jobs.Record, error) {
	shape, err := c.Store.Shape(ctx, j.Graph, j.Version)
	if err != nil {
		return jobs.Record{}, err
	}
	r := j.Inspect(shape, time.Now())
	if err := c.withTakers(ctx, j, &r); err != nil {
		return jobs.Record{}, err
	}
	if j.Status == jobs.Queued || j.Status == jobs.Waiting {
		if r.Waits, err = c.withTurn(ctx, j, r.Waits); err != nil {
			return jobs.Record{}, err
		}
		if reason := c.Standstill(ctx, j.Queue); reason != "" {
			r.Waits = append([]progress.Wait{{Reason: reason}}, r.Waits...)
		}
	}
	return r, nil
}

// withTurn puts what the job's ticket waits for first, in place of what its own fields said of that.
func (c *Client) withTurn(ctx context.Context, j *store.Job, waits []progress.Wait) ([]progress.Wait, error) {
	if j.Admission == nil {
		return waits, nil
	}
	turn, err := c.Store.Turn(ctx, j, time.Now())
	if turn == nil {
		return waits, err
	}
	turn.Key = j.Mask().Text(turn.Key)
	return append([]progress.Wait{*turn}, slices.DeleteFunc(waits, func(w progress.Wait) bool { return w.Reason == progress.Line || w.Reason == progress.Slot })...), err
}

// Standstill says why none of a queue's jobs can run now. It is empty if they can, or if the servers do not say soon.
func (c *Client) Standstill(ctx context.Context, queue string) progress.Reason {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if c.Conn.IsConnected() {
		// A list, since that is all that a reader's permissions allow.
		if stream, err := c.JS.Stream(ctx, c.Namespace.JobsStream()); err == nil {
			paused := false
			for consumer := range stream.ListConsumers(ctx).Info() {
				paused = paused || consumer.Name == queue && consumer.Paused
			}
			if paused {
				return progress.QueuePaused
			}
		}
	}
	workers, err := c.Store.Workers(ctx)
	if err == nil && !slices.ContainsFunc(workers, func(w store.Presence) bool { return slices.Contains(w.Queues, queue) }) {
		return progress.NoWorker
	}
	return ""
}
