package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// Counts are a queue's jobs in Redis. A job that no worker has claimed yet is only in NATS.
type Counts struct {
	Queued, Running, Waiting, Paused, Dead int64
	// Due counts the waiting and paused jobs whose time has come.
	Due int64
	// Ending counts the cancelled and discarded jobs that a worker has yet to close.
	Ending int64
}

// Count reads a queue's indexes.
func (s *Store) Count(ctx context.Context, queue string) (Counts, error) {
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return Counts{}, fmt.Errorf("redis: %w", err)
	}
	var counts Counts
	sums := map[*redis.IntCmd]*int64{}
	pipe := s.client.Pipeline()
	for _, prefix := range s.prefixes {
		index := prefix + "index:" + queue + ":"
		for name, sum := range map[string]*int64{
			"queued": &counts.Queued, "running": &counts.Running, "waiting": &counts.Waiting,
			"paused": &counts.Paused, "dead": &counts.Dead, "ending": &counts.Ending,
		} {
			sums[pipe.ZCard(ctx, index+name)] = sum
		}
		for _, name := range []string{"waiting", "paused"} {
			sums[pipe.ZCount(ctx, index+name, "-inf", strconv.FormatInt(now.UnixMilli(), 10))] = &counts.Due
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return Counts{}, fmt.Errorf("redis: %w", err)
	}
	for count, sum := range sums {
		*sum += count.Val()
	}
	return counts, nil
}

// CountDead is Count for the dead alone, which a worker's permissions allow too.
func (s *Store) CountDead(ctx context.Context, queue string) (dead int64, err error) {
	pipe := s.client.Pipeline()
	for _, key := range s.indexes(queue, jobs.Dead) {
		pipe.ZCard(ctx, key)
	}
	counts, err := pipe.Exec(ctx)
	if err != nil {
		return 0, fmt.Errorf("redis: %w", err)
	}
	for _, count := range counts {
		dead += count.(*redis.IntCmd).Val()
	}
	return dead, nil
}

// DeadIDs returns the ids of a queue's dead jobs. It may miss some while others are replayed.
func (s *Store) DeadIDs(ctx context.Context, queue string) (ids []string, err error) {
	const page = 1000
	for _, key := range s.indexes(queue, jobs.Dead) {
		for from, more := int64(0), true; more; from += page {
			found, err := s.client.ZRange(ctx, key, from, from+page-1).Result()
			if err != nil {
				return nil, fmt.Errorf("redis: %w", err)
			}
			ids, more = append(ids, found...), len(found) == page
		}
	}
	return ids, nil
}

// IDs yields, a page at a time, the ids of a queue's jobs that may have a status.
// A job that keeps its status throughout is yielded at least once.
func (s *Store) IDs(ctx context.Context, queue string, status jobs.Status) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for _, key := range s.indexes(queue, status) {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				page, next, err := s.client.ZScan(ctx, key, cursor, "", 256).Result()
				if err != nil {
					yield(nil, fmt.Errorf("redis: %w", err))
					return
				}
				ids := make([]string, 0, len(page)/2)
				for i := 0; i < len(page); i += 2 {
					ids = append(ids, page[i])
				}
				if cursor = next; len(ids) > 0 && !yield(ids, nil) {
					return
				}
			}
		}
	}
}

func (s *Store) indexes(queue string, status jobs.Status) []string {
	var keys []string
	for _, prefix := range s.prefixes {
		keys = append(keys, shelf{prefix: prefix, queue: queue}.keysOf(status)...)
	}
	return keys
}

// Unfinished yields a queue's jobs that may yet run, dead ones included.
// A job in a newer format has only its id and a format above the newest.
func (s *Store) Unfinished(ctx context.Context, queue string) iter.Seq2[*Job, error] {
	return func(yield func(*Job, error) bool) {
		// Twice over the live statuses, since a job that moves between two indexes can slip past one reading of them.
		seen := map[string]bool{}
		for _, status := range slices.Concat(live, live, statuses{jobs.Dead}) {
			for ids, err := range s.IDs(ctx, queue, status) {
				var page []*Job
				if err == nil {
					page, err = s.loadAll(ctx, slices.DeleteFunc(ids, func(id string) bool { return seen[id] }), s.Load)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				for _, j := range page {
					if seen[j.ID] = true; j.Final == nil && !slices.Contains(ending, j.Status) && !yield(j, nil) {
						return
					}
				}
			}
		}
	}
}

// loadAll reads jobs together, so that they share round trips. It leaves out those that have expired.
func (s *Store) loadAll(ctx context.Context, ids []string, load func(context.Context, string) (*Job, error)) ([]*Job, error) {
	page := make([]*Job, len(ids))
	var reads errgroup.Group
	for i, id := range ids {
		reads.Go(func() (err error) {
			if page[i], err = load(ctx, id); errors.Is(err, ErrNewer) {
				page[i] = &Job{ID: id, Format: record.Newest + 1}
			} else if !errors.Is(err, jobs.ErrUnknown) {
				return err
			}
			return nil
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(page, func(j *Job) bool { return j == nil }), err
}
