package store

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn/cairn/jobs"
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
	// A create and a finish have arguments that all of their jobs share. span is the lease's length, or the retention.
	queue  string
	span   time.Duration
	status jobs.Status
	// large is as for a call. It keeps a write that a full Redis may refuse apart from others.
	large *Lease
}

// member is one job's part in a group.
type member struct {
	ctx  context.Context
	keys []string
	args []any
	room [6]any // for args, which saves most calls an allocation
	size int
	// place is that of its reply, or -1 if its context ended before the call left.
	place int
}

// join adds m to its group's call, and queues that if it is new.
func (b *batcher) join(g *group, m *member) *call {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.open[*g]
	if c == nil || len(c.members) == maxGroup || c.bytes+m.size > maxGroupBytes {
		c = &call{script: g.script, group: *g, large: g.large, done: make(chan struct{})}
		b.open[*g] = c
		b.enqueue(c)
	}
	c.members, c.bytes = append(c.members, m), c.bytes+m.size
	return c
}

// gather makes a group's keys and arguments from those of the members who still wait.
func (c *call) gather(s *Store) {
	first := c.members[0]
	g := &c.group
	c.args = make([]any, 0, 2+len(c.members)*len(first.args))
	var indexes []string
	switch g.script {
	case createScript:
		indexes, c.args = s.indexKeys(g.prefix, g.queue).create, append(c.args, &g.queue, g.span.Milliseconds())
		if g.span == noLease {
			indexes = s.indexKeys(g.prefix, g.queue).admit
		}
	case beginScript:
		indexes, c.args = s.indexKeys(g.prefix, g.queue).begin, append(c.args, g.span.Milliseconds())
	case linesScript:
		_, indexes = s.linesKeys()
		c.args = append(c.args, "tickets")
	case finishScript:
		indexes, c.args = s.indexKeys(g.prefix, g.queue).finish, append(c.args, max(g.span.Milliseconds(), 1), string(g.status))
	}
	c.keys = append(make([]string, 0, len(indexes)+len(c.members)*len(first.keys)), indexes...)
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

// scriptIndexes are the indexes of one shelf that the scripts of groups take. They are shared, and must not be changed.
type scriptIndexes struct{ create, admit, begin, finish []string }

func (s *Store) indexKeys(prefix, queue string) *scriptIndexes {
	sh := shelf{prefix: prefix, queue: queue}
	keys, known := s.shelfKeys.Load(sh)
	if !known {
		keys, _ = s.shelfKeys.LoadOrStore(sh, &scriptIndexes{
			create: append(sh.keysOf(jobs.Running), sh.forSearches()...),
			admit:  append(sh.keysOf(jobs.Waiting), sh.forSearches()...),
			begin:  append(sh.keysOf(jobs.Running), sh.keysOf(jobs.Waiting)...),
			finish: sh.byStatus(sh.forSearches()...),
		})
	}
	return keys.(*scriptIndexes)
}

// runGrouped is write for a script that serves a group. It returns this job's reply.
func runGrouped[Reply string | int64](ctx context.Context, s *Store, g group, m *member) (reply Reply, err error) {
	s.memory.written.Add(int64(m.size))
	m.ctx = ctx
	err = s.persist(ctx, func(ctx context.Context) error {
		b, err := s.batcherOf(ctx, g.prefix)
		if err != nil {
			return err
		}
		c := b.join(&g, m)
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
