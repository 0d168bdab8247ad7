package store

import (
	"cmp"
	"context"
	"errors"
	"sync"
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
	script *Script
	keys   []string
	args   []any
	// source sends the script's text. Redis forgets scripts on a restart or a failover.
	source bool
	// overdraws runs the script's form that passes maxmemory. large is the lease of a write that is too large to do so freely.
	overdraws bool
	large     *Lease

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
	store *Store
	// primary, if set, is where the calls go, and its replicas must have their writes.
	primary *primary

	mu      sync.Mutex
	queue   []*call
	open    map[group]*call // the queued calls that may take more members
	senders int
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
				c.gather(b.store)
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
func (b *batcher) exchange(parent context.Context, calls []*call) {
	ctx, cancel := context.WithTimeout(parent, roundTrip)
	defer cancel()
	sent := time.Now()
	unconfirmed := b.pipeline(ctx, calls)
	var again []*call
	troubled := time.Since(sent) > stall
	for _, c := range calls {
		switch failed := c.result.Err(); {
		case failed == nil && c.result.Val() == nil:
			c.result.SetErr(errors.Join(errors.New("no reply"), unconfirmed)) // no script returns nil
			troubled = true
		case failed == nil, unconfirmed != nil && (forgotten(failed) || outOfMemory(failed)):
			c.result.SetErr(unconfirmed)
		case !c.source && forgotten(failed):
			c.source, again = true, append(again, c)
		case !c.overdraws && outOfMemory(failed) && (c.large == nil || b.store.mayOverdraw(ctx, c.large, payload(c.args))):
			c.overdraws, again = true, append(again, c)
		case c.ctx == nil || c.ctx.Err() == nil:
			troubled = true
		}
	}
	if troubled || unconfirmed != nil {
		b.store.noteTrouble(ctx)
	}
	if len(again) > 0 {
		b.exchange(parent, again) // the wait for replicas may have used up ctx
	}
}

// pipeline gives each call a result. Its error says that those which succeeded may yet be lost.
func (b *batcher) pipeline(ctx context.Context, calls []*call) error {
	fill := func(pipe redis.Pipeliner) {
		for _, c := range calls {
			c.queue(ctx, pipe)
		}
	}
	if b.primary != nil {
		return b.primary.write(ctx, fill)
	}
	pipe := b.store.client.Pipeline()
	fill(pipe)
	_, _ = pipe.Exec(ctx) // each call has its own error
	return nil
}

func (c *call) queue(ctx context.Context, pipe redis.Pipeliner) {
	script := c.script.usual
	if c.overdraws {
		script = c.script.overdraft
	}
	switch {
	case c.ctx != nil && c.ctx.Err() != nil:
		c.result = redis.NewCmdResult(nil, c.ctx.Err())
	case c.source:
		c.result = script.Eval(ctx, pipe, c.keys, c.args...)
	default:
		c.result = script.EvalSha(ctx, pipe, c.keys, c.args...)
	}
}

func (s *Store) noteTrouble(ctx context.Context) {
	s.trouble.Store(new(time.Now()))
	if s.cluster != nil {
		s.cluster.ReloadState(ctx) // by itself, the client may go on calling a dead primary for a minute
	}
}

func forgotten(err error) bool {
	return errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")
}

// Interrupted reports whether a call to Redis has failed or stalled within the last d.
func (s *Store) Interrupted(d time.Duration) bool {
	last := s.trouble.Load()
	return last != nil && time.Since(*last) < d
}

// LastTrouble is when a call to Redis last failed or stalled, or zero.
func (s *Store) LastTrouble() time.Time { return *cmp.Or(s.trouble.Load(), &time.Time{}) }

// run runs a script that only reads, or whose write may be lost. It shares a round trip with other callers.
func (s *Store) run(ctx context.Context, script *Script, keys []string, args ...any) (*redis.Cmd, error) {
	return s.do(ctx, false, call{script: script, keys: keys, args: args})
}

// write is run for a script whose writes, and whatever it read, must outlive a failover.
func (s *Store) write(ctx context.Context, script *Script, keys []string, args ...any) (*redis.Cmd, error) {
	s.memory.written.Add(int64(payload(args)))
	return s.do(ctx, true, call{script: script, keys: keys, args: args})
}

func (s *Store) do(ctx context.Context, durable bool, model call) (*redis.Cmd, error) {
	var result *redis.Cmd
	err := s.persist(ctx, func(ctx context.Context) (err error) {
		c, b := model, &s.casual
		if durable {
			if b, err = s.batcherOf(ctx, c.keys[0]); err != nil {
				return err
			}
		}
		c.ctx, c.done = ctx, make(chan struct{})
		b.submit(&c)
		if err = c.wait(ctx); err == nil {
			result = c.result
		}
		return err
	})
	return result, err
}

// payload is how many bytes of data a script's arguments hold.
func payload(args []any) (size int) {
	for _, arg := range args {
		if value, ok := arg.([]byte); ok {
			size += len(value)
		}
	}
	return size
}

// Eval runs another package's script, whose writes a failover may lose.
func (s *Store) Eval(ctx context.Context, script *Script, keys []string, args ...any) (*redis.Cmd, error) {
	return s.run(ctx, script, keys, args...)
}

// EvalDurably is Eval for a write that must outlive a failover.
func (s *Store) EvalDurably(ctx context.Context, script *Script, keys []string, args ...any) (*redis.Cmd, error) {
	return s.write(ctx, script, keys, args...)
}
