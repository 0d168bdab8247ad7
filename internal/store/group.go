package store

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// A group stops growing at either size, so that no script holds Redis up for long.
const (
	maxGroup      = 128
	maxGroupBytes = 256 << 10
)

// group names the jobs that one run of a script can serve. Under load, that spares
// Redis most of the scripts' start-up, and lets many jobs share each index command.
type group struct {
	script *redis.Script
	prefix string // one shard, as Redis Cluster requires
	// shared are arguments that all of its jobs have. If there are any, they go first, after the prefix.
	shared [3]string
}

// member is one job's part in a group.
type member struct {
	ctx  context.Context
	keys []string
	args []any
	// place is that of its reply, or -1 if its context ended before the call left.
	place int
}

// join adds m to its group's call, and queues that if it is new.
func (b *batcher) join(g group, m *member) *call {
	size := 0
	for _, arg := range m.args {
		if value, ok := arg.([]byte); ok {
			size += len(value)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.open[g]
	if c == nil || len(c.members) == maxGroup || c.bytes+size > maxGroupBytes {
		c = &call{script: g.script, group: g, done: make(chan struct{})}
		b.open[g] = c
		b.enqueue(c)
	}
	c.members, c.bytes = append(c.members, m), c.bytes+size
	return c
}

// gather makes a group's keys and arguments from those of the members who still wait.
func (c *call) gather() {
	first := c.members[0]
	c.keys = make([]string, 0, len(c.members)*len(first.keys))
	c.args = make([]any, 0, 1+len(c.group.shared)+len(c.members)*len(first.args))
	if c.group.shared != [3]string{} {
		c.args = append(c.args, c.group.prefix, c.group.shared[0], c.group.shared[1], c.group.shared[2])
	}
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

// runGrouped is run for a script that serves a group. It returns this job's reply.
func runGrouped[Reply string | int64](ctx context.Context, s *Store, g group, keys []string, args []any) (reply Reply, err error) {
	err = s.persist(ctx, func(ctx context.Context) error {
		m := &member{ctx: ctx, keys: keys, args: args}
		c := s.batcher.join(g, m)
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
