package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// syncPatience is how long one WAIT blocks before it is sent again.
const syncPatience = time.Second

// Sync implements engine.Store. It fails with ErrLost if the server that answers
// lacks the lease's writes, as a replica that was promoted meanwhile can.
func (l *Lease) Sync(ctx context.Context, shared string) error {
	if !l.store.syncs() {
		return nil
	}
	if shared != "" {
		if err := l.store.Sync(ctx, shared); err != nil {
			return err
		}
	}
	var upTo any = l.confirmed.Load()
	if l.ended.Load() {
		upTo = "ended"
	}
	var kept *redis.Cmd
	err := l.store.sync(ctx, l.prefix, func(ctx context.Context, pipe redis.Pipeliner) {
		kept = keptScript.Eval(ctx, pipe, l.keys, l.token, upTo)
	})
	if err != nil {
		return err
	}
	verdict, _ := kept.Val().(string)
	return fence(verdict)
}

// Sync waits until what Redis holds under an id is as durable as the options ask.
func (s *Store) Sync(ctx context.Context, id string) error {
	if !s.syncs() {
		return nil
	}
	return s.sync(ctx, s.prefix(id), func(context.Context, redis.Pipeliner) {})
}

// CheckSync fails if Redis can never confirm its log, as the options need. It waits out an outage.
func (s *Store) CheckSync(ctx context.Context) error {
	if !s.options.SyncLog {
		return nil
	}
	var refusal error
	err := s.persist(ctx, func(ctx context.Context) error {
		err := s.client.Do(ctx, "WAITAOF", 1, 0, 1).Err()
		refused := redis.HasErrorPrefix(err, "NOPERM") || err != nil && strings.HasPrefix(err.Error(), "ERR ") &&
			(strings.Contains(err.Error(), "unknown command") || strings.Contains(err.Error(), "appendonly"))
		if refused {
			refusal, err = fmt.Errorf("the worker waits for Redis's log, which this server cannot confirm (%w); "+
				"use Redis 7.2 or later with appendonly yes and the WAITAOF command allowed, or drop --sync-log", err), nil
		}
		return err
	})
	return cmp.Or(refusal, err)
}

func (s *Store) syncs() bool { return s.options.SyncReplicas > 0 || s.options.SyncLog }

// sync waits until a shard's earlier writes have reached the replicas or the log.
// WAIT covers only its own connection's writes, so it follows a new write there:
// replication is in order, and that write brings the earlier ones with it.
// check adds a command that runs on the same server, after the wait.
func (s *Store) sync(ctx context.Context, prefix string, check func(context.Context, redis.Pipeliner)) error {
	o, key := s.options, prefix+"sync"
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
		pipe.Set(ctx, key, "", syncPatience)
		replicas := pipe.Do(ctx, "WAIT", o.SyncReplicas, syncPatience.Milliseconds())
		var logged *redis.Cmd
		if o.SyncLog {
			logged = pipe.Do(ctx, "WAITAOF", 1, 0, 2*syncPatience.Milliseconds())
		}
		check(ctx, pipe)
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
