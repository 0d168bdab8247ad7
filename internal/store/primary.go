package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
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
var errUnconfirmed = errors.New("the write is not on Redis's replicas yet")

// primary is a server that takes writes. It lets none count until its replicas have it; see replicas.go.
type primary struct {
	store   *Store
	prefix  string // of its first shard
	batcher batcher

	mu         sync.Mutex
	inSync     int
	aloneUntil time.Time
	// awaited has since when each replica has kept writes waiting, as of the last look.
	awaited map[string]time.Time
	looked  time.Time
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
func (p *primary) write(ctx context.Context, fill func(redis.Pipeliner)) error {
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
		if first == nil {
			first = &r.replication
		}
		if err == nil && r.id != first.id {
			err = errors.New("another server has taken over")
		}
		if err == nil {
			pending, err = p.judge(ctx, client, r, first.offset)
		}
		if err == nil && pending == nil {
			return nil
		}
		if err == nil && round > 0 { // WAIT does not wait for a replica that has gone
			err = clock.Sleep(ctx, waitFor/10-time.Since(began))
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnconfirmed, cmp.Or(pending, err))
		}
	}
}

// rollCall is what a primary says once it has waited for its replicas.
type rollCall struct {
	replication
	stored    map[string]string // the roster
	confirmed int
}

// roll sends a pipeline with a wait at its end.
func (p *primary) roll(ctx context.Context, pipe redis.Pipeliner) (r rollCall, err error) {
	p.mu.Lock()
	expected := max(p.inSync, p.store.options.SyncReplicas)
	p.mu.Unlock()
	var stamp, wait *redis.Cmd
	if expected > 0 {
		stamp, wait = p.stamp(ctx, pipe), pipe.Do(ctx, "WAIT", expected, waitFor.Milliseconds())
	}
	reply, stored := pipe.Info(ctx, "replication"), pipe.HGetAll(ctx, p.prefix+"replicas")
	_, _ = pipe.Exec(ctx) // each command has its own error
	info, err := ReadInfo(reply)
	r.replication, r.stored = info.replication(), stored.Val()
	switch {
	case err != nil || stored.Err() != nil:
		return r, cmp.Or(err, stored.Err())
	case info["role"] == "slave":
		return r, errors.New("the server is a replica")
	case wait == nil:
		return r, nil
	case unknownCommand(wait.Err()) && p.store.options.SyncReplicas == 0:
		return rollCall{replication: replication{id: r.id, alone: true}}, nil // the doctor says so
	}
	r.confirmed, err = wait.Int()
	return r, cmp.Or(stamp.Err(), err)
}

// stamp writes something, even to a full server. WAIT covers only its own connection's
// writes, but replication is in order, so this one brings all earlier ones with it.
func (p *primary) stamp(ctx context.Context, pipe redis.Pipeliner) *redis.Cmd {
	return stampScript.overdraft.Eval(ctx, pipe, []string{p.prefix + "sync"}, time.Second.Milliseconds())
}

// judge returns why a write at an offset does not count yet, or nil. It strikes off the replicas that have had their time.
func (p *primary) judge(ctx context.Context, client redis.UniversalClient, r rollCall, offset int64) (pending, err error) {
	o, members := p.store.options, readRoster(r.stored, func(id string) bool {
		// A roster also comes along with a reshard or a promotion. Only a sentinel's client can ask each replica which it was.
		return id == r.id || p.store.cluster == nil && (id != r.parent || ofSentinel(client))
	})
	awaited := members.awaited(r.replication, offset, r.confirmed)
	for addr, waited := range p.await(awaited) {
		_, linked := r.online[addr]
		f := silent
		if !linked || waited >= silencePatience {
			f = p.ask(ctx, client, addr, members[addr].primary, r.replication)
		}
		switch {
		case ctx.Err() != nil, waited < f.patience(addr, r.replication):
			pending = fmt.Errorf("the replica at %s does not confirm it", addr)
			if f == promoted {
				pending = fmt.Errorf("the replica at %s has been promoted, and this client still reaches the old primary", addr)
			}
			continue
		case linked:
			members[addr] = rosterEntry{r.id, r.offset + 1}
		default:
			delete(members, addr)
		}
		if o.OnReplicaLost != nil && (linked || strings.HasPrefix(r.stored[addr], r.id)) {
			o.OnReplicaLost(addr)
		}
	}
	if pending == nil && r.confirmed < o.SyncReplicas {
		pending = fmt.Errorf("%d of %d replicas confirmed it", r.confirmed, o.SyncReplicas)
	}
	p.mu.Lock()
	if p.inSync = members.inSync(r.replication); r.alone && len(members) == 0 && o.SyncReplicas == 0 {
		p.aloneUntil = time.Now().Add(aloneFor)
	}
	p.mu.Unlock()
	if batch := members.changes(r.stored); batch != nil {
		err = fieldsScript.overdraft.Eval(ctx, client, []string{p.prefix + "replicas"}, batch...).Err()
	}
	return pending, err
}

// await returns how long each of the replicas has been awaited without a break.
func (p *primary) await(addrs []string) map[string]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, now := p.awaited, time.Now()
	if now.Sub(p.looked) > roundTrip {
		before = nil
	}
	if p.awaited, p.looked = nil, now; len(addrs) == 0 {
		return nil
	}
	p.awaited = map[string]time.Time{}
	waited := map[string]time.Duration{}
	for _, addr := range addrs {
		p.awaited[addr] = cmp.Or(before[addr], now)
		waited[addr] = now.Sub(p.awaited[addr])
	}
	return waited
}
