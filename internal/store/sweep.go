package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The sweep looks at a queued job after firstSweep, then twice as long each time,
// so that a backlog is not flooded with copies. In an idle queue, nothing explains a
// queued job but the loss of its message, and the wait is no longer than idleSweep.
const (
	firstSweep = 5 * time.Second
	idleSweep  = 15 * time.Second
	lastSweep  = 10 * time.Minute
)

// Overdue is an unleased job that should have run by now.
type Overdue struct {
	ID         string
	AckSubject string
	Sweeps     int // since it was last claimed, this one included
}

// AnyOverdue reports whether Sweep could find a job. It also drops expired jobs from the indexes.
// Here and below, an error is that of some shards, and what the others hold is returned beside it.
func (s *Store) AnyOverdue(ctx context.Context, queue string, grace time.Duration) (bool, error) {
	found, err := s.overdue(ctx, queue, grace, idleSweep, 1)
	return slices.ContainsFunc(found[:], func(entries []string) bool { return len(entries) > 0 }), err
}

// Sweep returns some of a queue's overdue jobs, and puts off the next look at them.
// The queue "" holds the jobs that were cancelled before any worker saw them.
// idle says that JetStream has no undelivered message for the queue.
func (s *Store) Sweep(ctx context.Context, queue string, grace time.Duration, idle bool) (swept []Overdue, err error) {
	longest, horizon := lastSweep, time.Duration(0)
	if idle {
		longest, horizon = idleSweep, idleSweep
	}
	found, err := s.overdue(ctx, queue, grace, horizon, 250)
	var calls []*call
	for shard, entries := range found {
		if len(entries) == 0 || s.holds(ctx, shard) {
			continue
		}
		c := &call{script: sweepScript, keys: withIndexes(s.prefixes[shard], queue), args: []any{queue, firstSweep.Milliseconds(), longest.Milliseconds()}}
		for entry := range slices.Chunk(entries, 3) {
			c.keys, c.args = append(c.keys, s.prefixes[shard]+"job:"+entry[1]), append(c.args, entry[0], entry[1], entry[2])
		}
		calls = append(calls, c)
	}
	s.casual.exchange(ctx, calls)
	for _, c := range calls {
		reply, failed := c.result.Slice()
		if failed != nil {
			err = fmt.Errorf("redis: %w", failed)
		}
		for ; len(reply) >= 3; reply = reply[3:] {
			id, _ := reply[0].(string)
			ackSubject, _ := reply[1].(string)
			sweeps, _ := reply[2].(int64)
			swept = append(swept, Overdue{ID: id, AckSubject: ackSubject, Sweeps: int(sweeps)})
		}
	}
	return swept, err
}

// holds reports whether a shard's writes wait for replicas. Its jobs are then overdue for no lack of messages.
func (s *Store) holds(ctx context.Context, shard int) bool {
	b, err := s.batcherOf(ctx, s.prefixes[shard])
	return err == nil && b.primary != nil && b.primary.holding.Load()
}

// Due returns the ids of some jobs that a worker could claim now, and changes none.
// Their order is random, so that workers who ask together seldom want the same.
func (s *Store) Due(ctx context.Context, queue string) (ids []string, err error) {
	found, err := s.overdue(ctx, queue, 0, -time.Millisecond, 16)
	for entry := range slices.Chunk(slices.Concat(found[:]...), 3) {
		ids = append(ids, entry[1])
	}
	rand.Shuffle(len(ids), func(a, b int) { ids[a], ids[b] = ids[b], ids[a] })
	return ids, err
}

// overdue returns each shard's reply to lua/overdue.lua.
func (s *Store) overdue(ctx context.Context, queue string, grace, horizon time.Duration, limit int) (found [shards][]string, err error) {
	calls := make([]*call, shards)
	for i, prefix := range s.prefixes {
		sh := shelf{prefix: prefix, queue: queue}
		keys := sh.byStatus(sh.forSearches()...)
		calls[i] = &call{script: overdueScript, keys: keys, args: []any{grace.Milliseconds(), horizon.Milliseconds(), limit}}
	}
	s.casual.exchange(ctx, calls)
	for i, c := range calls {
		var failed error
		if found[i], failed = c.result.StringSlice(); failed != nil {
			err = fmt.Errorf("redis: %w", failed)
		}
	}
	return found, err
}

// TakeTurn reports whether nobody else has asked for a chore of that name within a time.
func (s *Store) TakeTurn(ctx context.Context, chore string, every time.Duration) (bool, error) {
	result, err := s.run(ctx, stampScript, []string{s.prefixes[0] + "turn:" + chore}, every.Milliseconds(), "NX")
	return err == nil && result.Val() == int64(1), err
}

// NoteEntry gives a dead job the sequence of its new dead letter. It reports false if the job has changed since it was loaded.
func (s *Store) NoteEntry(ctx context.Context, j *Job, entry uint64) (bool, error) {
	result, err := s.write(ctx, enteredScript, s.keys(j.ID)[:1], j.Generation, entry)
	return err == nil && result.Val() == int64(1), err
}
