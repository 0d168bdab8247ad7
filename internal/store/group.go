package store

import (
	"context"
	"fmt"
	"slices"
)

// A group stops growing at either size, so that no script holds Redis up for long.
const (
	maxGroup      = 128
	maxGroupBytes = 256 << 10
)

// group names the jobs that one run of a script can serve. Under load, that spares
// Redis most of the scripts' start-up, and lets many jobs share each index command.
type group struct {
	script *Script
	prefix string // one shard, as Redis Cluster requires
	// shared are arguments that all of its jobs have, and begin with their queue.
	// If there are any, they go first, and so do that queue's indexes among the keys.
	shared [3]string
	// large is as for a call. It keeps a write that a full Redis may refuse apart from others.
	large *Lease
}

// member is one job's part in a group.
type member struct {
	ctx  context.Context
	keys []string
	args []any
	size int
	// place is that of its reply, or -1 if its context ended before the call left.
	place int
}

// join adds m to its group's call, and queues that if it is new.
func (b *batcher) join(g group, m *member) *call {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.open[g]
	if c == nil || len(c.members) == maxGroup || c.bytes+m.size > maxGroupBytes {
		c = &call{script: g.script, group: g, large: g.large, done: make(chan struct{})}
		b.open[g] = c
		b.enqueue(c)
	}
	c.members, c.bytes = append(c.members, m), c.bytes+m.size
	return c
}

// gather makes a group's keys and arguments from those of the members who still wait.
func (c *call) gather() {
	first := c.members[0]
	g := &c.group
	c.args = make([]any, 0, len(g.shared)+len(c.members)*len(first.args))
	switch sh := (shelf{prefix: g.prefix, queue: g.shared[0]}); g.script {
	case createScript:
		c.keys, c.args = withIndexes(g.prefix, sh.queue, sh.forSearches()...), append(c.args, g.shared[0], g.shared[1], g.shared[2])
	case finishScript:
		c.keys, c.args = sh.byStatus(sh.forSearches()...), append(c.args, g.shared[0], g.shared[1], g.shared[2])
	}
	c.keys = slices.Grow(c.keys, len(c.members)*len(first.keys))
	place := 0
	for _, m := range c.members {
		if m.place = -1; m.ctx.Err() == nil {
			m.place, place = place, place+1
			c.keys, c.args = append(c.keys, m.keys...), append(c.args, m.args...)
		}
	}
	if place == 0 {
		c.ctx = first.ctx // nothing is sent
	}
}

// runGrouped is write for a script that serves a group. It returns this job's reply.
func runGrouped[Reply string | int64](ctx context.Context, s *Store, g group, keys []string, args []any) (reply Reply, err error) {
	size := payload(args)
	s.memory.written.Add(int64(size))
	err = s.persist(ctx, func(ctx context.Context) error {
		b, err := s.batcherOf(ctx, g.prefix)
		if err != nil {
			return err
		}
		m := &member{ctx: ctx, keys: keys, args: args, size: size}
		c := b.join(g, m)
		if err := c.wait(ctx); err != nil {
			return err
		}
		if m.place < 0 {
			return context.Cause(ctx)
		}
		var ok bool
		if replies, _ := c.result.Val().([]any); m.place < len(replies) {
			reply, ok = replies[m.place].(Reply)
		}
		if !ok {
			return fmt.Errorf("%w: %v", errUnexpected, c.result.Val())
		}
		return nil
	})
	return reply, err
}
