package checkpoints

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// Settle implements engine.Store.
func (l *Lease) Settle(ctx context.Context, key string, old, next []byte) error {
	_, err := l.store.run(ctx, settleScript, l.keys[:1], recordPrefix+key, old, next)
	return err
}

// SwapShared implements engine.Store.
func (l *Lease) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	return l.store.SwapShared(ctx, id, old, next, keep)
}

// SwapShared is engine.Store's method of that name, which needs no lease.
func (s *Store) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	ms := (keep + time.Millisecond - 1).Milliseconds()
	result, err := s.run(ctx, sharedScript, []string{s.prefix(id) + "effect:" + id}, old, next, ms)
	if err != nil {
		return nil, err
	}
	if current, _ := result.Val().(string); current != "" {
		return []byte(current), nil
	}
	return nil, nil
}

// Sync implements engine.Store.
func (l *Lease) Sync(ctx context.Context, shared string) error {
	if err := l.store.sync(ctx, l.prefix); err != nil || shared == "" {
		return err
	}
	return l.store.sync(ctx, l.store.prefix(shared))
}

// sync waits until a shard's earlier writes have reached the replicas or the log.
// WAIT covers only its own connection's writes, so it follows a new write there:
// replication is in order, and that write brings the earlier ones with it.
func (s *Store) sync(ctx context.Context, prefix string) error {
	o := s.options
	if o.SyncReplicas == 0 && !o.SyncLog {
		return nil
	}
	const patience = time.Second
	key := prefix + "sync"
	return s.persist(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, roundTrip)
		defer cancel()
		client := s.client
		if cluster, ok := client.(*redis.ClusterClient); ok {
			master, err := cluster.MasterForKey(ctx, key)
			if err != nil {
				return err
			}
			client = master
		}
		pipe := client.Pipeline()
		pipe.Set(ctx, key, "", patience)
		replicas := pipe.Do(ctx, "WAIT", o.SyncReplicas, patience.Milliseconds())
		var logged *redis.Cmd
		if o.SyncLog {
			logged = pipe.Do(ctx, "WAITAOF", 1, 0, 2*patience.Milliseconds())
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		if n, _ := replicas.Int(); n < o.SyncReplicas {
			return fmt.Errorf("%d of %d replicas confirmed the write", n, o.SyncReplicas)
		}
		if o.SyncLog {
			if counts, err := logged.Int64Slice(); err != nil || counts[0] < 1 {
				return fmt.Errorf("the append-only log did not confirm the write: %v", logged.Val())
			}
		}
		return nil
	})
}
