package sim

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
)

// Memory is an engine.Store for one job that lasts as long as the process. Its zero value is ready.
type Memory struct {
	mu      sync.Mutex
	records record.Records
	shared  map[string][]byte
}

// Records returns a copy of what is stored.
func (m *Memory) Records() record.Records {
	m.mu.Lock()
	defer m.mu.Unlock()
	records := record.Records{}
	maps.Copy(records, m.records)
	return records
}

// Commit implements engine.Store.
func (m *Memory) Commit(_ context.Context, b record.Batch) error {
	m.Apply(b)
	return nil
}

// Apply stores a batch.
func (m *Memory) Apply(b record.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = record.Records{}
	}
	m.records.Apply(b)
}

// CheckLease implements engine.Store.
func (*Memory) CheckLease(context.Context) error { return nil }

// Sync implements engine.Store.
func (*Memory) Sync(context.Context, string) error { return nil }

// SwapEffect implements engine.Store.
func (m *Memory) SwapEffect(_ context.Context, key string, old, next []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current, ok := m.records[key]; ok && bytes.Equal(current, old) {
		m.records[key] = next
	}
	return nil
}

// SwapShared implements engine.Store. Nothing expires.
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

// Replaying returns an exported job, and a store that holds it as a replay would leave it.
func Replaying(e record.Export, now time.Time) (engine.Job, *Memory) {
	m := &Memory{}
	m.records, m.shared = e.Replay(now)
	return engine.Job{
		Format: e.Format, Namespace: e.Namespace, ID: e.ID, Queue: e.Queue, Labels: e.Labels, Input: e.Input, Started: now, ScheduledAt: e.ScheduledAt,
	}, m
}
