package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/base/clock"
)

const (
	// waitFor is how long one WAIT blocks before the replicas are looked at again.
	waitFor = 200 * time.Millisecond
	// aloneFor is how long a server with no replica is taken to have none.
	aloneFor = time.Second
)

// errUnconfirmed means that a write may be lost in a failover. Every script is safe to send again.
var errUnconfirmed = errors.New("the write is unconfirmed, and may or may not last")

// awaitError is a reason for errUnconfirmed that passes within promotionPatience.
type awaitError struct{ error }

// primary is a server that takes writes. It lets none count until its replicas have it; see replicas.go.
type primary struct {
	store   *Store
	prefix  string // of its first shard
	batcher batcher
	// holding says that the last write was left unconfirmed, so that no job here can move.
	holding atomic.Bool

	mu         sync.Mutex
	expected   int // by the next WAIT
	aloneUntil time.Time
	// looked is when this process last held the roster against the replicas. It vouched for the roster last at
	// vouched, and may from trustedFrom. awaited has the replicas that then kept writes waiting.
	looked, vouched, trustedFrom time.Time
	awaited                      map[string]vigil
}

// batcherOf returns the batcher of the server that holds a key.
func (s *Store) batcherOf(ctx context.Context, key string) (*batcher, error) {
	if s.cluster == nil {
		return &s.primaries[0].batcher, nil
	}
	holder, err := s.cluster.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	for i, prefix := range s.prefixes {
		if other, _ := s.cluster.MasterForKey(ctx, prefix); other == holder { // a slot with no server is another's
			return &s.primaries[i].batcher, nil
		}
	}
	return &s.casual, nil // the server has no shard, and so no roster
}

// eachPrimary calls do for all servers that hold a shard, side by side.
func (s *Store) eachPrimary(ctx context.Context, do func(*primary, redis.UniversalClient) error) error {
	var all errgroup.Group
	for i := range s.primaries {
		p := &s.primaries[i]
		b, err := s.batcherOf(ctx, p.prefix)
		if err == nil && b.primary != p {
			continue
		}
		client, errClient := p.client(ctx)
		if err = cmp.Or(err, errClient); err != nil {
			return errors.Join(err, all.Wait())
		}
		all.Go(func() error { return do(p, client) })
	}
	return all.Wait()
}

// client reaches this server alone, so that a pipeline keeps to one connection.
func (p *primary) client(ctx context.Context) (redis.UniversalClient, error) {
	if p.store.cluster == nil {
		return p.store.client, nil
	}
	master, err := p.store.cluster.MasterForKey(ctx, p.prefix)
	if err != nil {
		return p.store.client, err
	}
	return master, nil
}

// WatchReplicas keeps the rosters true until ctx ends, since a failover may come when nothing has been written for long.
func (s *Store) WatchReplicas(ctx context.Context) {
	for clock.Sleep(ctx, time.Second) == nil {
		_ = s.eachPrimary(ctx, func(p *primary, _ redis.UniversalClient) error { // writes report an outage
			p.batcher.exchange(ctx, nil)
			return nil
		})
	}
}

// write sends what fill adds to a pipeline, and waits until the replicas have it.
func (p *primary) write(ctx context.Context, fill func(redis.Pipeliner)) (err error) {
	defer func() { p.holding.Store(errors.Is(err, errUnconfirmed)) }()
	client, err := p.client(ctx)
	pipe := client.Pipeline()
	fill(pipe)
	if err != nil {
		return err
	}
	p.mu.Lock()
	alone := time.Now().Before(p.aloneUntil)
	p.mu.Unlock()
	if alone {
		_, _ = pipe.Exec(ctx) // each command has its own error
		return nil
	}

	var first *replication
	var pending error
	for round := 0; ; round++ {
		began := time.Now()
		r, err := p.roll(ctx, pipe)
		first = cmp.Or(first, &r.replication)
		if err == nil && r.id != first.id {
			err = errors.New("another server has taken over")
		}
		if err == nil {
			pending, err = p.judge(ctx, client, r, first.offset)
		}
		if err == nil && pending == nil {
			return nil
		}
		if err == nil && round > 1 { // the first may not know how many to wait for, nor the second which
			redial(ctx, client)
			err = clock.Sleep(ctx, waitFor/2-time.Since(began))
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnconfirmed, cmp.Or(lasting(err), pending, err))
		}
	}
}
