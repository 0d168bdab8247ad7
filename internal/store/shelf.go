package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// shelf is one queue's part of one shard. Its index by time has the jobs that its indexes by status have,
// except those that release 1 stored, until Reindex adds them, and those that were cancelled unseen.
type shelf struct {
	prefix, queue string
	excess        int64 // how many more entries the indexes by status have
	count         int64 // of the status that was asked about
}

func (sh shelf) byTime() string { return sh.prefix + "enqueued:" + sh.queue }

// forSearches returns the index by time, that of labels and its expiries, as scripts take them.
func (sh shelf) forSearches() []string {
	return []string{sh.byTime(), labelsKey(sh.prefix), labelExpiryKey(sh.prefix)}
}

// byStatus returns the nine indexes in the order in which scripts take them, and then more keys.
func (sh shelf) byStatus(more ...string) []string {
	finished := func(status jobs.Status) string { return finishedIndex(sh.prefix, sh.queue, status) }
	return append(withIndexes(sh.prefix, sh.queue, finished(jobs.Succeeded), finished(jobs.Cancelled), finished(jobs.Discarded)), more...)
}

// keysOf returns the indexes in which a job with a status can be.
func (sh shelf) keysOf(status jobs.Status) []string {
	switch finished := finishedIndex(sh.prefix, sh.queue, status); status {
	case "":
		return nil
	case jobs.Succeeded:
		return []string{finished}
	case jobs.Undone, jobs.Skipped: // a tenth index would cost every finish
		return []string{finishedIndex(sh.prefix, sh.queue, jobs.Cancelled)}
	case jobs.Cancelled, jobs.Discarded:
		return []string{sh.prefix + "index:" + sh.queue + ":ending", finished}
	}
	return []string{sh.prefix + "index:" + sh.queue + ":" + string(status)}
}

// shelves counts those of some queues. It leaves out any that has no job with the status, if one is given.
func (s *Store) shelves(ctx context.Context, queues []string, status jobs.Status) ([]shelf, error) {
	var all []shelf
	var calls []*call
	var counts [][]*redis.IntCmd
	pipe := s.client.Pipeline()
	for _, queue := range queues {
		for _, prefix := range s.prefixes {
			sh := shelf{prefix: prefix, queue: queue}
			all, calls, counts = append(all, sh), append(calls, &call{script: reindexScript, keys: sh.byStatus(sh.byTime())}), append(counts, nil)
			for _, key := range sh.keysOf(status) {
				counts[len(all)-1] = append(counts[len(all)-1], pipe.ZCard(ctx, key))
			}
		}
	}
	s.casual.exchange(ctx, calls)
	err := execute(ctx, pipe)
	for i := range all {
		var failed error
		if all[i].excess, failed = calls[i].result.Int64(); failed != nil {
			err = fmt.Errorf("redis: %w", failed)
		}
		for _, count := range counts[i] {
			all[i].count += count.Val()
		}
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(sh shelf) bool { return status != "" && sh.count == 0 }), nil
}

func (s *Store) members(ctx context.Context, indexes []string) (ids []string, err error) {
	pipe := s.client.Pipeline()
	var replies []*redis.StringSliceCmd
	for _, key := range indexes {
		replies = append(replies, pipe.ZRange(ctx, key, 0, -1))
	}
	err = execute(ctx, pipe)
	for _, reply := range replies {
		ids = append(ids, reply.Val()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), err
}

// places reads the jobs that the index by time lacks, and returns their places. all adds those of the others.
func (s *Store) places(ctx context.Context, sh shelf, ids []string, all bool) (places []Place, err error) {
	for ids := range slices.Chunk(ids, 1000) {
		pipe, scores := s.client.Pipeline(), make([]*redis.FloatCmd, len(ids))
		for i, id := range ids {
			scores[i] = pipe.ZScore(ctx, sh.byTime(), id)
		}
		if err := execute(ctx, pipe); err != nil {
			return nil, err
		}
		var missing []string
		for i, score := range scores {
			if score.Err() != nil {
				missing = append(missing, ids[i])
			} else if all {
				places = append(places, Place{int64(score.Val()), ids[i]})
			}
		}
		found, err := s.loadAll(ctx, missing, func(ctx context.Context, id string) (*Job, error) { return s.Peek(ctx, id, record.KeyEnding) })
		if err != nil {
			return nil, err
		}
		for _, j := range found {
			places = append(places, j.Place())
		}
	}
	return places, nil
}

// Place is where the job stands in a listing. One that was cancelled unseen has only the time of that.
func (j *Job) Place() Place {
	at := cmp.Or(j.Enqueued, j.Records.Ending().At)
	if j.Final != nil {
		at = cmp.Or(at, j.Final.EndedAt)
	}
	return PlaceOf(j.ID, at)
}

func (s *Store) unindexed(ctx context.Context, sh shelf) ([]Place, error) {
	ids, err := s.members(ctx, sh.byStatus())
	if err != nil {
		return nil, err
	}
	return s.places(ctx, sh, ids, false)
}

// Reindex makes a queue's index by time agree with its others, if it is this caller's turn. They differ after
// release 1 has added or pruned jobs, and when the indexes of finished jobs have expired with no sweeper alive.
func (s *Store) Reindex(ctx context.Context, queue string) error {
	if turn, err := s.TakeTurn(ctx, "reindex:"+queue, 30*time.Second); !turn {
		return err
	}
	shelves, err := s.shelves(ctx, []string{queue}, "")
	for _, sh := range shelves {
		if sh.excess != 0 {
			err = errors.Join(err, s.reindex(ctx, sh))
		}
	}
	return err
}

func (s *Store) reindex(ctx context.Context, sh shelf) error {
	missing, errMissing := s.unindexed(ctx, sh)
	indexed, err := s.members(ctx, []string{sh.byTime()})
	var args []any
	for _, p := range missing {
		args = append(args, p.ID, strconv.FormatInt(p.At, 10))
	}
	for _, id := range indexed {
		args = append(args, id, "")
	}
	for args := range slices.Chunk(args, 1000) {
		if err == nil {
			_, err = s.run(ctx, reindexScript, sh.byStatus(sh.byTime()), args...)
		}
	}
	return cmp.Or(errMissing, err)
}

// Having returns the ids of a queue's jobs with a status that have a record. dueBy, unless zero, leaves out those that are due later.
func (s *Store) Having(ctx context.Context, queue string, status jobs.Status, key string, dueBy time.Time) (ids []string, err error) {
	latest := "+inf"
	if !dueBy.IsZero() {
		latest = strconv.FormatInt(dueBy.UnixMilli(), 10)
	}
	for _, prefix := range s.prefixes {
		// One reading, since pages by rank would pass over jobs while others leave the index.
		all, err := s.client.ZRangeByScore(ctx, shelf{prefix: prefix, queue: queue}.keysOf(status)[0], &redis.ZRangeBy{Min: "-inf", Max: latest}).Result()
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		} else if key == "" {
			ids = append(ids, all...)
			continue
		}
		for some := range slices.Chunk(all, 1000) {
			pipe, has := s.client.Pipeline(), make([]*redis.BoolCmd, len(some))
			for i, id := range some {
				has[i] = pipe.HExists(ctx, prefix+"job:"+id, recordPrefix+key)
			}
			if err := execute(ctx, pipe); err != nil {
				return nil, err
			}
			for i, id := range some {
				if has[i].Val() {
					ids = append(ids, id)
				}
			}
		}
	}
	return ids, nil
}
