package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// PresenceFor is how long an announcement holds.
const PresenceFor = 15 * time.Second

// Presence is a live worker.
type Presence struct {
	ID          string           `json:"id"`
	Queues      []string         `json:"queues"`
	Graphs      map[string][]int `json:"graphs"` // versions by name
	Concurrency int              `json:"concurrency"`
	// Format is the newest that it reads. Outlines has the digests of its graphs, and Subgraphs those that only its nodes hold.
	Format    record.Format `json:"format,omitempty"`
	Outlines  []string      `json:"outlines,omitempty"`
	Subgraphs []string      `json:"subgraphs,omitempty"`
	// Schedules has the digests of those that its graphs declare, by name.
	Schedules map[string]string `json:"schedules,omitempty"`
	Seen      time.Time         `json:"seen"`
}

func (s *Store) workersKey() string { return string(s.namespace) + ":workers" }
func (s *Store) graphsKey() string  { return string(s.namespace) + ":graphs" }

// GraphName names one version of a graph.
func GraphName(name string, version int) string { return name + ":" + strconv.Itoa(version) }

// Announce lists a worker as live, and keeps the graphs' shapes for keep beyond
// that. It reports whether Redis has forgotten the worker, and so perhaps the shapes.
func (s *Store) Announce(ctx context.Context, p Presence, shapes []graph.Shape, keep time.Duration) (forgotten bool, err error) {
	if p.Seen, err = s.client.Time(ctx).Result(); err != nil {
		return false, fmt.Errorf("redis: %w", err)
	}
	graphs := []any{(keep + PresenceFor).Milliseconds()}
	for _, shape := range shapes {
		graphs = append(graphs, GraphName(shape.Name, shape.Version), []byte(jsonx.Must(shape)))
	}
	if _, err := s.run(ctx, announceScript, []string{s.graphsKey()}, graphs...); err != nil {
		return false, err
	}
	added, err := s.run(ctx, announceScript, []string{s.workersKey()}, PresenceFor.Milliseconds(), p.ID, []byte(jsonx.Must(p)))
	if err != nil || added.Val() == int64(0) {
		return false, err
	}
	// Only a worker that joins clears out the dead, which is enough to bound the list. Readers write nothing.
	if _, dead, err := s.roll(ctx); err == nil && len(dead) > 0 {
		_ = s.client.HDel(ctx, s.workersKey(), dead...) // or the next to join does
	}
	return true, nil
}

// Withdraw takes a worker off the list.
func (s *Store) Withdraw(ctx context.Context, id string) error {
	return s.client.HDel(ctx, s.workersKey(), id).Err()
}

// Workers returns the live workers.
func (s *Store) Workers(ctx context.Context) ([]Presence, error) {
	live, _, err := s.roll(ctx)
	return live, cmp.Or(lasting(err), err)
}

// roll splits the list into live workers and the ids of those that died.
func (s *Store) roll(ctx context.Context) (live []Presence, dead []string, err error) {
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return nil, nil, fmt.Errorf("redis: %w", err)
	}
	all, err := s.client.HGetAll(ctx, s.workersKey()).Result()
	if err != nil {
		return nil, nil, fmt.Errorf("redis: %w", err)
	}
	for id, raw := range all {
		var p Presence
		if json.Unmarshal([]byte(raw), &p) == nil && now.Sub(p.Seen) < PresenceFor {
			live = append(live, p)
		} else {
			dead = append(dead, id)
		}
	}
	slices.SortFunc(live, func(a, b Presence) int { return cmp.Compare(a.ID, b.ID) })
	return live, dead, nil
}

// Shapes returns all that workers have published.
func (s *Store) Shapes(ctx context.Context) (shapes []graph.Shape, err error) {
	all, err := s.client.HGetAll(ctx, s.graphsKey()).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	for _, raw := range all {
		var shape graph.Shape
		if json.Unmarshal([]byte(raw), &shape) == nil {
			shapes = append(shapes, shape)
		}
	}
	return shapes, nil
}

// Shape returns what a worker published of a graph, or nil.
func (s *Store) Shape(ctx context.Context, name string, version int) (*graph.Shape, error) {
	raw, err := s.client.HGet(ctx, s.graphsKey(), GraphName(name, version)).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	var shape graph.Shape
	return &shape, json.Unmarshal(raw, &shape)
}
