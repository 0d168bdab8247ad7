package checkpoints

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// A party stops growing at either size, so that no script holds Redis up for long.
const (
	maxParty      = 128
	maxPartyBytes = 256 << 10
)

// party names the jobs that one run of a script can serve. Under load, that spares
// Redis most of the scripts' start-up, and lets many jobs share each index command.
type party struct {
	script *redis.Script
	prefix string // one shard, as Redis Cluster requires
	// shared are arguments that all of its jobs have. If there are any, they go first, after the prefix.
	shared [3]string
}

// member is one job's part in a party.
type member struct {
	ctx  context.Context
	keys []string
	args []any
	// place is that of its reply, or -1 if its context ended before the call left.
	place int
}

// join adds m to its party's call, and queues that if it is new.
func (b *batcher) join(p party, m *member) *call {
	size := 0
	for _, arg := range m.args {
		if value, ok := arg.([]byte); ok {
			size += len(value)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.open[p]
	if c == nil || len(c.members) == maxParty || c.bytes+size > maxPartyBytes {
		c = &call{script: p.script, party: p, done: make(chan struct{})}
		b.open[p] = c
		b.enqueue(c)
	}
	c.members, c.bytes = append(c.members, m), c.bytes+size
	return c
}

// gather makes a party's keys and arguments from those of the members who still wait.
func (c *call) gather() {
	first := c.members[0]
	c.keys = make([]string, 0, len(c.members)*len(first.keys))
	c.args = make([]any, 0, 1+len(c.party.shared)+len(c.members)*len(first.args))
	if c.party.shared != [3]string{} {
		c.args = append(c.args, c.party.prefix, c.party.shared[0], c.party.shared[1], c.party.shared[2])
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

// runIn is run for a script that serves a party. It returns this job's reply.
func runIn[Reply string | int64](ctx context.Context, s *Store, p party, keys []string, args []any) (reply Reply, err error) {
	err = s.persist(ctx, func(ctx context.Context) error {
		m := &member{ctx: ctx, keys: keys, args: args}
		c := s.batcher.join(p, m)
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
			return fmt.Errorf("unexpected reply: %v", c.result.Val())
		}
		return nil
	})
	return reply, err
}
