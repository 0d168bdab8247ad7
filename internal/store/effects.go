package store

import (
	"context"
	"time"

	"github.com/cairn/cairn/internal/record"
)

// SwapEffect implements engine.Store.
func (l *Lease) SwapEffect(ctx context.Context, key string, old, next []byte) error {
	if stored, err := l.pack(ctx, record.Batch{Put: []record.Record{{Key: key, Value: next}}}, old); stored || err != nil {
		return err
	}
	_, err := l.store.write(ctx, swapEffectScript, l.keys[:1], recordPrefix+key, old, next)
	return err
}

// SwapShared implements engine.Store.
func (l *Lease) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	return l.store.SwapShared(ctx, id, old, next, keep)
}

// keepExpiry, as the time to keep a record, leaves its expiry as it is.
const keepExpiry time.Duration = -1

// SwapShared is engine.Store's method of that name, which needs no lease.
func (s *Store) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	ms := roundUp(keep)
	if keep == keepExpiry {
		ms = -1
	}
	result, err := s.write(ctx, swapSharedScript, []string{s.prefix(id) + "effect:" + id}, old, next, ms)
	if err != nil {
		return nil, err
	}
	if current, _ := result.Val().(string); current != "" {
		return []byte(current), nil
	}
	return nil, nil
}
