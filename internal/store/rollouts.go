package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/record"
)

// A rollout is a hash of records, which one process at a time may write, under a lease:
//
//	ns:{0}:rollout:ID         hash: holder, stop, and the records
//	ns:{0}:rollouts:active    sorted set: those that go on, by when another may take them
//	ns:{0}:rollouts           sorted set: all, by expiry
const rolloutLease = 5 * time.Second

// RolloutLease is the right to carry a rollout on. Its methods fail with ErrLost once another has it.
type RolloutLease struct {
	ID    string
	store *Store
	token string
}

func (s *Store) rolloutKeys(id string) []string {
	return []string{s.prefixes[0] + "rollout:" + id, s.prefixes[0] + "rollouts:active", s.prefixes[0] + "rollouts"}
}

func (l *RolloutLease) change(ctx context.Context, verb string, span time.Duration, b record.Batch) (stoppedBy string, err error) {
	result, err := l.store.write(ctx, rolloutScript, l.store.rolloutKeys(l.ID), appendBatch([]any{verb, l.ID, l.token, span.Milliseconds()}, b)...)
	if err != nil {
		return "", err
	}
	reply, _ := result.Val().(string)
	verdict, stoppedBy, _ := strings.Cut(reply, " ")
	return stoppedBy, fence(verdict)
}

// StartRollout stores a new one, and returns its lease. Nobody sees it before the last of its parts is stored.
func (s *Store) StartRollout(ctx context.Context, id string, parts []record.Batch) (*RolloutLease, error) {
	l := &RolloutLease{ID: id, store: s, token: rand.Text()}
	for _, part := range parts {
		if _, err := l.change(ctx, "prepare", time.Hour, part); err != nil {
			return nil, err
		}
	}
	_, err := l.change(ctx, "start", rolloutLease, record.Batch{})
	return l, err
}

// TakeRollout returns the lease of one that nobody is carrying on, or ErrLost.
func (s *Store) TakeRollout(ctx context.Context, id string) (*RolloutLease, error) {
	l := &RolloutLease{ID: id, store: s, token: rand.Text()}
	_, err := l.change(ctx, "take", rolloutLease, record.Batch{})
	return l, err
}

// Save stores a batch and renews the lease. It returns who has stopped the rollout, if anyone has.
func (l *RolloutLease) Save(ctx context.Context, b record.Batch) (stoppedBy string, err error) {
	return l.change(ctx, "save", rolloutLease, b)
}

// Rest is Save that gives the lease up. The rollout is due again after a time.
func (l *RolloutLease) Rest(ctx context.Context, b record.Batch, d time.Duration) error {
	_, err := l.change(ctx, "rest", d, b)
	return err
}

// End is Save for the last time. The rollout expires after keep.
func (l *RolloutLease) End(ctx context.Context, b record.Batch, keep time.Duration) error {
	_, err := l.change(ctx, "end", keep, b)
	return err
}

// StopRollout tells whoever carries one on to hand over no more jobs. It fails with ErrLost for one that has ended.
func (s *Store) StopRollout(ctx context.Context, id, by string) error {
	_, err := (&RolloutLease{ID: id, store: s, token: by}).change(ctx, "stop", 0, record.Batch{})
	return err
}

// DueRollouts returns the ids of some that nobody is carrying on, and whose rest is over.
func (s *Store) DueRollouts(ctx context.Context) ([]string, error) {
	key := s.rolloutKeys("")[1]
	if n, err := s.client.ZCard(ctx, key).Result(); n == 0 {
		return nil, err
	}
	now, err := s.Now(ctx)
	if err != nil {
		return nil, err
	}
	return s.client.ZRangeByScore(ctx, key, &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(now.UnixMilli(), 10), Count: 16}).Result()
}

// RolloutIDs returns those of all that go on, and of up to so many that ended last.
func (s *Store) RolloutIDs(ctx context.Context, ended int) ([]string, error) {
	keys := s.rolloutKeys("")
	active, err := s.client.ZCard(ctx, keys[1]).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	ids, err := s.client.ZRange(ctx, keys[2], -active-int64(ended), -1).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return ids, nil
}

// ReadRollout returns some records of a rollout, and who has stopped it, if anyone has.
func (s *Store) ReadRollout(ctx context.Context, id string, keys ...string) (records record.Records, stoppedBy string, err error) {
	fields := []string{"stop"}
	for _, key := range keys {
		fields = append(fields, recordPrefix+key)
	}
	values, err := s.client.HMGet(ctx, s.rolloutKeys(id)[0], fields...).Result()
	if err != nil {
		return nil, "", fmt.Errorf("redis: %w", err)
	}
	records = record.Records{}
	for i, key := range keys {
		if value, found := values[i+1].(string); found {
			records[key] = []byte(value)
		}
	}
	stoppedBy, _ = values[0].(string)
	return records, stoppedBy, nil
}
