package engine

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
)

// Memory is a Store for one job that lasts as long as the process. Its zero value is ready.
type Memory struct {
	mu      sync.Mutex
	records Records
	shared  map[string][]byte
}

// Records returns a copy of what is stored.
func (m *Memory) Records() Records {
	m.mu.Lock()
	defer m.mu.Unlock()
	records := Records{}
	maps.Copy(records, m.records)
	return records
}

// Commit implements Store.
func (m *Memory) Commit(_ context.Context, b Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = Records{}
	}
	m.records.Apply(b)
	return nil
}

// Hold implements Store.
func (*Memory) Hold(context.Context) error { return nil }

// Sync implements Store.
func (*Memory) Sync(context.Context, string) error { return nil }

// Settle implements Store.
func (m *Memory) Settle(_ context.Context, key string, old, next []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current, ok := m.records[key]; ok && bytes.Equal(current, old) {
		m.records[key] = next
	}
	return nil
}

// SwapShared implements Store. Nothing expires.
func (m *Memory) SwapShared(_ context.Context, id string, old, next []byte, _ time.Duration) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if next != nil && bytes.Equal(m.shared[id], old) {
		if m.shared == nil {
			m.shared = map[string][]byte{}
		}
		m.shared[id] = next
	}
	return m.shared[id], nil
}

// Run runs a job on m until it does anything but wait. It spends each long wait
// in sleep, which may move a fake clock in place of sleeping.
func (m *Memory) Run(ctx context.Context, g *Graph, job Job, o Options, sleep func(context.Context, time.Time) error) Outcome {
	o.Store = m
	for {
		job.Records = m.Records()
		outcome := Run(ctx, g, job, o)
		_ = m.Commit(ctx, outcome.Pending) // cannot fail
		outcome.Records.Apply(outcome.Pending)
		if outcome.Status != Waiting {
			return outcome
		}
		if err := sleep(ctx, outcome.Until); err != nil {
			outcome.Status, outcome.Err = Stopped, err
			return outcome
		}
	}
}

// SleepUntil is the sleep of [Memory.Run] in real time.
func SleepUntil(ctx context.Context, until time.Time) error {
	select {
	case <-time.After(time.Until(until)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Event is the last event of a run in memory.
func (o Outcome) Event() events.Event {
	switch o.Status {
	case Succeeded:
		return events.Event{Kind: events.JobEnded, Status: "succeeded", Data: o.Output}
	case Failed:
		e := o.Failure.event(events.JobEnded, o.Failure.Node)
		e.Status = "dead"
		return e
	case Missing:
		return events.Event{Kind: events.JobEnded, Status: "dead", Class: failure.UnknownGraph, Message: o.Err.Error()}
	case Paused, Waiting:
		return events.Event{Kind: events.JobPaused, Status: "paused"}
	default:
		return events.Event{Kind: events.JobEnded, Status: "cancelled"}
	}
}
