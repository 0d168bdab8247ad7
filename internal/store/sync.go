package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// logPatience is how long one WAITAOF blocks. Under appendfsync everysec, it needs a second.
const logPatience = 1500 * time.Millisecond

// Sync implements engine.Store. Replicas have every write already, so this waits only for the log. It fails
// with ErrLost if the server that answers lacks the lease's writes, as one that has restarted meanwhile can.
func (l *Lease) Sync(ctx context.Context, shared string) error {
	if !l.store.options.SyncLog {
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
		kept = keptScript.usual.Eval(ctx, pipe, l.keys[:], l.token, upTo)
	})
	if err != nil {
		return err
	}
	verdict, _ := kept.Val().(string)
	return fence(verdict)
}

// Sync waits until what Redis holds under an id is in its log, if the options ask for that.
func (s *Store) Sync(ctx context.Context, id string) error {
	if !s.options.SyncLog {
		return nil
	}
	return s.sync(ctx, s.prefix(id), noCheck)
}

func noCheck(context.Context, redis.Pipeliner) {}

// CheckSync fails if Redis can never confirm its log, as the options need. It waits out an outage.
func (s *Store) CheckSync(ctx context.Context) error {
	if !s.options.SyncLog {
		return nil
	}
	var refusal error
	err := s.persist(ctx, func(ctx context.Context) error {
		err := s.client.Do(ctx, "WAITAOF", 1, 0, 1).Err()
		if redis.IsPermissionError(err) || unknownCommand(err) || err != nil && strings.Contains(err.Error(), "appendonly") {
			refusal, err = fmt.Errorf("the worker waits for Redis's log, which this server cannot confirm (%w); "+
				"use Redis 7.2 or later with appendonly yes and the WAITAOF command allowed, or drop --sync-log", err), nil
		}
		return err
	})
	return cmp.Or(refusal, err)
}

// sync waits until a shard's earlier writes have reached the log. check adds a command that runs on the same server, after the wait.
func (s *Store) sync(ctx context.Context, prefix string, check func(context.Context, redis.Pipeliner)) error {
	p := &s.primaries[slices.Index(s.prefixes[:], prefix)]
	return s.persist(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, roundTrip)
		defer cancel()
		client, err := p.client(ctx)
		if err != nil {
			return err
		}
		pipe := client.Pipeline()
		p.stamp(ctx, pipe)
		logged := pipe.Do(ctx, "WAITAOF", 1, 0, logPatience.Milliseconds())
		check(ctx, pipe)
		if _, err := pipe.Exec(ctx); err != nil {
			s.noteTrouble(ctx)
			return err
		}
		if counts, err := logged.Int64Slice(); err != nil || counts[0] < 1 {
			return fmt.Errorf("the append-only log did not confirm the write: %v", logged.Val())
		}
		return nil
	})
}
