package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// One pipeline travels while the next one fills.
	maxPipelines = 2
	maxPipeline  = 256 // calls, or members of groups
	// roundTrip bounds one exchange, so that a dead connection is noticed.
	roundTrip = 5 * time.Second
	// stall is an exchange slow enough to have cost someone a heartbeat.
	stall = 500 * time.Millisecond
)

// call is one run of a script.
type call struct {
	script *redis.Script
	keys   []string
	args   []any
	// source sends the script's text. Redis forgets scripts on a restart or a failover.
	source bool

	// A group's call has members, from which it takes its keys and arguments as it leaves.
	group   group
	members []*member
	bytes   int

	ctx    context.Context
	result *redis.Cmd
	done   chan struct{}
}

func (c *call) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.result.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// batcher makes concurrent calls share round trips. A lone call leaves at once,
// and calls that arrive meanwhile leave together. It has no goroutine when idle.
type batcher struct {
	client redis.UniversalClient

	mu      sync.Mutex
	queue   []*call
	open    map[group]*call // the queued calls that may take more members
	senders int

	// trouble is when an exchange last failed or stalled.
	trouble atomic.Pointer[time.Time]
}

func (b *batcher) submit(c *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.enqueue(c)
}

// enqueue needs the lock.
func (b *batcher) enqueue(c *call) {
	b.queue = append(b.queue, c)
	if b.senders < maxPipelines {
		b.senders++
		go b.send()
	}
}

func (b *batcher) send() {
	for calls := b.take(); len(calls) > 0; calls = b.take() {
		for _, c := range calls {
			if c.members != nil {
				c.gather()
			}
		}
		b.exchange(context.Background(), calls)
		for _, c := range calls {
			close(c.done)
		}
	}
}

// take returns the calls of the next pipeline. A sender that gets none must end.
func (b *batcher) take() []*call {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := 0
	for size := 0; n < len(b.queue) && size < maxPipeline; n++ {
		c := b.queue[n]
		if size += max(len(c.members), 1); b.open[c.group] == c {
			delete(b.open, c.group)
		}
	}
	calls := b.queue[:n:n]
	if b.queue = b.queue[n:]; n == 0 {
		b.queue = nil
		b.senders--
	}
	return calls
}

// exchange runs calls in one pipeline, and sets each one's result.
func (b *batcher) exchange(ctx context.Context, calls []*call) {
	ctx, cancel := context.WithTimeout(ctx, roundTrip)
	defer cancel()
	pipe := b.client.Pipeline()
	for _, c := range calls {
		switch {
		case c.ctx != nil && c.ctx.Err() != nil:
			c.result = redis.NewCmdResult(nil, c.ctx.Err())
		case c.source:
			c.result = c.script.Eval(ctx, pipe, c.keys, c.args...)
		default:
			c.result = c.script.EvalSha(ctx, pipe, c.keys, c.args...)
		}
	}
	sent := time.Now()
	_, err := pipe.Exec(ctx)
	if err != nil && !forgotten(err) || time.Since(sent) > stall {
		b.trouble.Store(new(time.Now()))
	}
	var again []*call
	for _, c := range calls {
		switch failed := c.result.Err(); {
		case failed == nil && c.result.Val() == nil:
			c.result.SetErr(errors.Join(errors.New("no reply"), err)) // no script returns nil
		case failed != nil && !c.source && forgotten(failed):
			c.source = true
			again = append(again, c)
		}
	}
	if len(again) > 0 {
		b.exchange(ctx, again)
	}
}

func forgotten(err error) bool {
	return errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")
}

// Interrupted reports whether a call to Redis has failed or stalled within the last d.
func (s *Store) Interrupted(d time.Duration) bool {
	last := s.batcher.trouble.Load()
	return last != nil && time.Since(*last) < d
}

// run runs a script, sharing a round trip with other callers.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) (*redis.Cmd, error) {
	var result *redis.Cmd
	err := s.persist(ctx, func(ctx context.Context) error {
		c := &call{script: script, keys: keys, args: args, ctx: ctx, done: make(chan struct{})}
		s.batcher.submit(c)
		err := c.wait(ctx)
		if err == nil {
			result = c.result
		}
		return err
	})
	return result, err
}

// Eval runs another package's script as the store runs its own. It must be safe
// to run twice, and never return nil.
func (s *Store) Eval(ctx context.Context, script *redis.Script, keys []string, args ...any) (*redis.Cmd, error) {
	return s.run(ctx, script, keys, args...)
}
