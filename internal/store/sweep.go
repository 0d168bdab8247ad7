package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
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
	// Behind is the sequence that the queue's consumer must have delivered before the job's last message can be lost.
	Behind uint64
}

// Occupied returns those of some queues that have anything in Redis. It asks in one round trip, with no script.
func (s *Store) Occupied(ctx context.Context, queues []string) (occupied []string) {
	pipe := s.client.Pipeline()
	for _, queue := range queues {
		for _, prefix := range s.prefixes {
			sh := shelf{prefix: prefix, queue: queue}
			pipe.Exists(ctx, sh.byStatus(sh.byTime())...)
		}
	}
	replies, _ := pipe.Exec(ctx) // a queue is taken to be occupied unless every shard denies it
	for i, queue := range queues {
		if len(replies) < (i+1)*shards || slices.ContainsFunc(replies[i*shards:][:shards], func(reply redis.Cmder) bool {
			return reply.Err() != nil || reply.(*redis.IntCmd).Val() > 0
		}) {
			occupied = append(occupied, queue)
		}
	}
	return occupied
}

// AnyOverdue reports whether Sweep could find a job now, and whether it could within a time. It also drops expired jobs from the indexes.
// Here and below, an error is that of some shards, and what the others hold is returned beside it.
func (s *Store) AnyOverdue(ctx context.Context, queue string, grace, ahead time.Duration) (now, soon bool, err error) {
	found, soon, err := s.overdue(ctx, queue, grace, idleSweep, ahead, 1)
	now = slices.ContainsFunc(found[:], func(entries []string) bool { return len(entries) > 0 })
	return now, now || soon, err
}

// Sweep returns some of a queue's overdue jobs, and puts off the next look at them.
// The queue "" holds the jobs that were cancelled before any worker saw them.
// idle says that JetStream has no undelivered message for the queue, and delivered is the sequence of its last.
func (s *Store) Sweep(ctx context.Context, queue string, grace time.Duration, idle bool, delivered uint64) (swept []Overdue, err error) {
	longest, horizon := lastSweep, time.Duration(0)
	if idle {
		longest, horizon = idleSweep, idleSweep
	}
	found, _, err := s.overdue(ctx, queue, grace, horizon, 0, 250)
	var calls []*call
	for shard, entries := range found {
		if len(entries) == 0 || s.holds(ctx, shard) {
			continue
		}
		c := &call{script: sweepScript, keys: withIndexes(s.prefixes[shard], queue), args: []any{queue, firstSweep.Milliseconds(), longest.Milliseconds(), delivered + 1}}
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
		for ; len(reply) >= 4; reply = reply[4:] {
			id, _ := reply[0].(string)
			ackSubject, _ := reply[1].(string)
			sweeps, _ := reply[2].(int64)
			behind, _ := reply[3].(int64)
			swept = append(swept, Overdue{ID: id, AckSubject: ackSubject, Sweeps: int(sweeps), Behind: uint64(behind)})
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
	found, _, err := s.overdue(ctx, queue, 0, -time.Millisecond, 0, 16)
	for entry := range slices.Chunk(slices.Concat(found[:]...), 3) {
		ids = append(ids, entry[1])
	}
	rand.Shuffle(len(ids), func(a, b int) { ids[a], ids[b] = ids[b], ids[a] })
	return ids, err
}

// overdue returns each shard's reply to lua/overdue.lua.
func (s *Store) overdue(ctx context.Context, queue string, grace, horizon, ahead time.Duration, limit int) (found [shards][]string, soon bool, err error) {
	calls := make([]*call, shards)
	for i, prefix := range s.prefixes {
		sh := shelf{prefix: prefix, queue: queue}
		keys := sh.byStatus(sh.forSearches()...)
		calls[i] = &call{script: overdueScript, keys: keys, args: []any{grace.Milliseconds(), horizon.Milliseconds(), limit, ahead.Milliseconds()}}
	}
	s.casual.exchange(ctx, calls)
	for i, c := range calls {
		var failed error
		if found[i], failed = c.result.StringSlice(); failed != nil {
			err = fmt.Errorf("redis: %w", failed)
		} else if len(found[i]) == 1 {
			found[i], soon = nil, true
		}
	}
	return found, soon, err
}

// TakeTurn reports whether nobody else has asked for a chore of that name within a time.
func (s *Store) TakeTurn(ctx context.Context, chore string, every time.Duration) (bool, error) {
	taken, err := s.TakeTurns(ctx, chore, []string{""}, every)
	return len(taken) > 0, err
}

// TakeTurns is TakeTurn for a chore in each of some queues. It returns those whose turn the caller has.
func (s *Store) TakeTurns(ctx context.Context, chore string, queues []string, every time.Duration) (taken []string, err error) {
	if len(queues) == 0 {
		return nil, nil
	}
	keys := make([]string, len(queues))
	for i, queue := range queues {
		keys[i] = s.turnKey(chore + queue)
	}
	result, err := s.run(ctx, turnsScript, keys, every.Milliseconds())
	if err != nil {
		return nil, err
	}
	replies, err := result.Int64Slice()
	for i, reply := range replies {
		if reply == 1 {
			taken = append(taken, queues[i])
		}
	}
	return taken, err
}

func (s *Store) turnKey(chore string) string { return s.prefixes[0] + "turn:" + chore }

// NoteWake tells the sweep that a job has a message at a sequence.
func (s *Store) NoteWake(ctx context.Context, id string, sequence uint64) error {
	_, err := s.run(ctx, behindScript, s.keys(id)[:1], sequence)
	return err
}

// NoteEntry gives a dead job the sequence of its new dead letter. It reports false if the job has changed since it was loaded.
func (s *Store) NoteEntry(ctx context.Context, j *Job, entry uint64) (bool, error) {
	result, err := s.write(ctx, enteredScript, s.keys(j.ID)[:1], j.Generation, entry)
	return err == nil && result.Val() == int64(1), err
}
