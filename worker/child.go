package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// originMemory is how long the message that made a child is told from its copies. A parent publishes none after three days.
const originMemory = 7 * 24 * time.Hour

// enqueueChild is an engine.Enqueue.
func (j *job) enqueueChild(ctx context.Context, parent, origin string, child graph.Child) error {
	if !j.w.config.NATS.IsConnected() {
		return engine.ErrAway
	}
	ctx, cancel := context.WithTimeout(wire.WithLineage(ctx, wire.Lineage{Parent: parent, Origin: origin}), 5*time.Second)
	defer cancel()
	_, err := j.w.producer.Enqueue(ctx, child.Graph, child.Input, jobs.ID(child.ID), jobs.Queue(cmp.Or(child.Queue, j.stored.Queue)), jobs.At(child.At),
		jobs.Priority(cmp.Or(jobs.Level(child.Priority), j.stored.Priority)))
	switch {
	case errors.Is(err, jobs.ErrInvalid):
		return failure.New(failure.Invalid, "the child is an "+err.Error())
	case errors.Is(err, nats.ErrPermissionViolation):
		return &failure.Error{Class: failure.Auth, Message: "the worker may not enqueue the child", Err: err}
	case err != nil:
		return fmt.Errorf("%w: %w", engine.ErrAway, err)
	}
	return nil
}

// claimOnce is claim, except for a second copy of a message that has an origin. A child's id alone would stop that only while
// its record is kept, which may be for less time than its parent takes to publish it again. A source's copies have no common id.
func (j *job) claimOnce() (store.Claim, error) {
	e := &j.envelope
	if e.Origin == "" {
		return j.claim()
	}
	own, memory := []byte(wire.DerivedID(j.meta)), originMemory
	if e.Parent == "" {
		memory = j.w.config.Retention // as for an id, since NATS copies only its latest messages again
	}
	first, err := j.w.store.SwapShared(j.w.running, "origin:"+wire.IDToken(e.Origin), nil, own, memory)
	if err != nil || !bytes.Equal(first, own) {
		return store.Claim{Verdict: store.Duplicate}, err
	}
	return j.claim()
}
