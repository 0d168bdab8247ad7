package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// taskList is a sorted set of tasks' names in the first shard, by when each was last offered or asked for.
type taskList string

const (
	offeredTasks taskList = "tasks"
	askedTasks   taskList = "tasks:asked"
	// A process lists a name again after relist. One that is idle stays listed for listedFor.
	relist    = 5 * time.Second
	listedFor = 10 * time.Minute
)

func (s *Store) listKey(list taskList) string { return s.prefixes[0] + string(list) }

// listTask comes before the offer is stored, so that no offer has a name that the sweep does not know.
func (s *Store) listTask(ctx context.Context, list taskList, name string) error {
	key := string(list) + " " + name
	if _, fresh := s.listedTasks.Load(key); fresh {
		return nil
	}
	_, err := s.do(ctx, list == offeredTasks, call{script: taskListScript, keys: []string{s.listKey(list)}, args: []any{name, list == askedTasks, listedFor.Milliseconds()}})
	if err == nil {
		s.listedTasks.Store(key, true)
		time.AfterFunc(relist, func() { s.listedTasks.Delete(key) })
	}
	return err
}

// NoteTaker records that someone asks for a task.
func (s *Store) NoteTaker(ctx context.Context, name string) error {
	return s.listTask(ctx, askedTasks, name)
}

func (s *Store) readList(ctx context.Context, list taskList) (map[string]time.Time, error) {
	entries, err := s.client.ZRangeWithScores(ctx, s.listKey(list), 0, -1).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	names := make(map[string]time.Time, len(entries))
	for _, z := range entries {
		names[fmt.Sprint(z.Member)] = fromMillis(int64(z.Score))
	}
	return names, nil
}

// OfferedTasks returns the names that may have offers, with when each was last offered.
func (s *Store) OfferedTasks(ctx context.Context) (map[string]time.Time, error) {
	return s.readList(ctx, offeredTasks)
}

// AskedTasks returns the names that takers have lately asked for, with when they last did.
func (s *Store) AskedTasks(ctx context.Context) (map[string]time.Time, error) {
	return s.readList(ctx, askedTasks)
}

// UnlistTasks drops those of the offered names that have long had no offer.
func (s *Store) UnlistTasks(ctx context.Context, offered map[string]time.Time, now time.Time) error {
	for name, at := range offered {
		if now.Sub(at) < listedFor {
			continue
		}
		pipe := s.client.Pipeline()
		for _, prefix := range s.prefixes {
			pipe.Exists(ctx, readyOffers(prefix, name), takenOffers(prefix, name))
			if len(offered) == 1 { // the last name keeps the sweep going, for offers that have ended too
				pipe.Exists(ctx, dueOffers(prefix))
			}
		}
		replies, err := pipe.Exec(ctx)
		if err != nil {
			return fmt.Errorf("redis: %w", err)
		} else if slices.ContainsFunc(replies, func(reply redis.Cmder) bool { return reply.(*redis.IntCmd).Val() > 0 }) {
			continue
		}
		_, err = s.run(ctx, taskUnlistScript, []string{s.listKey(offeredTasks)}, name, at.UnixMilli())
		return err
	}
	return nil
}

// readOffers returns a page of each shard's index, in the order of their scores. An error is that of some shards, and the others' entries come with it.
func (s *Store) readOffers(ctx context.Context, index func(prefix string) string, by redis.ZRangeBy) (refs []OfferRef, err error) {
	pipe := s.client.Pipeline()
	var replies [shards]*redis.ZSliceCmd
	for i, prefix := range s.prefixes {
		replies[i] = pipe.ZRangeByScoreWithScores(ctx, index(prefix), &by)
	}
	if err = execute(ctx, pipe); err != nil {
		s.noteTrouble(ctx)
	}
	for _, reply := range replies {
		for _, z := range reply.Val() {
			refs = append(refs, parseEntry(fmt.Sprint(z.Member), z.Score))
		}
	}
	slices.SortStableFunc(refs, func(a, b OfferRef) int { return a.At.Compare(b.At) })
	return refs, err
}

// ReadyOffers returns the first of a name's ready offers, up to a count from each shard, and the time on Redis's clock.
// Those whose At is later than that are held.
func (s *Store) ReadyOffers(ctx context.Context, name string, count int) (refs []OfferRef, now time.Time, err error) {
	refs, err = s.readOffers(ctx, func(prefix string) string { return readyOffers(prefix, name) }, redis.ZRangeBy{Min: "-inf", Max: "+inf", Count: int64(count)})
	if len(refs) == 0 {
		return nil, now, err
	}
	now, errNow := s.Now(ctx)
	return refs, now, cmp.Or(errNow, err)
}

// EndedOffers returns those of a job's offers that have ended, as far as it can read them.
func (s *Store) EndedOffers(ctx context.Context, job string, ids []string) (ended []string) {
	pipe, prefix, states := s.client.Pipeline(), s.prefix(job), make([]*redis.StringCmd, len(ids))
	for i, id := range ids {
		states[i] = pipe.HGet(ctx, offerKey(prefix, id), "state")
	}
	_ = execute(ctx, pipe) // the end of each also wakes the job
	for i, state := range states {
		if state.Val() == "ended" {
			ended = append(ended, ids[i])
		}
	}
	return ended
}

// Stopping reports whether one of a job's offers has a taker that has not yet had a lease to stop in, since it was told to.
func (s *Store) Stopping(ctx context.Context, job string, ids []string) bool {
	pipe, prefix, replies := s.client.Pipeline(), s.prefix(job), make([]*redis.SliceCmd, len(ids))
	for i, id := range ids {
		replies[i] = pipe.HMGet(ctx, offerKey(prefix, id), "state", "told", "lease")
	}
	now, err := s.Now(ctx)
	return cmp.Or(err, execute(ctx, pipe)) != nil || slices.ContainsFunc(replies, func(reply *redis.SliceCmd) bool {
		var o struct {
			State string `redis:"state"`
			Told  int64  `redis:"told"`
			Lease int64  `redis:"lease"`
		}
		return reply.Scan(&o) == nil && o.State == "taken" && (o.Told == 0 || now.UnixMilli() < o.Told+o.Lease)
	})
}

// ReleaseOffers lets each offer that a dependency has put off ask it again at once.
func (s *Store) ReleaseOffers(ctx context.Context, dependency string, now time.Time) error {
	names, err := s.OfferedTasks(ctx)
	var all errgroup.Group
	all.SetLimit(64)
	for name := range names {
		held, failed := s.readOffers(ctx, func(prefix string) string { return readyOffers(prefix, name) }, redis.ZRangeBy{Min: strconv.FormatInt(now.UnixMilli(), 10), Max: "+inf"})
		for _, ref := range held {
			all.Go(func() error {
				_, err := s.offer(ctx, ref, false, s.offerCall(ref, "release", dependency))
				return err
			})
		}
		err = cmp.Or(err, failed)
	}
	return cmp.Or(all.Wait(), err)
}

// DueOffers returns some of the offers that the sweep should look at by a time.
func (s *Store) DueOffers(ctx context.Context, by time.Time, count int) ([]OfferRef, error) {
	return s.readOffers(ctx, dueOffers, redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(by.UnixMilli(), 10), Count: int64(count)})
}

// TaskCounts is one name's offers.
type TaskCounts struct {
	Name string
	// Held are ready but for their dependency.
	Ready, Held, Taken int64
	// Oldest is since when the first of the ready could be taken. Asked is when a taker last asked, if one lately has.
	Oldest, Asked time.Time
	// Offered says that a job has lately offered it. Otherwise only takers know the name.
	Offered bool
}

// CountTasks counts the named tasks, or all that are offered or asked for.
func (s *Store) CountTasks(ctx context.Context, names ...string) ([]TaskCounts, error) {
	offered, errOffered := s.OfferedTasks(ctx)
	asked, errAsked := s.AskedTasks(ctx)
	if err := cmp.Or(errOffered, errAsked); err != nil {
		return nil, err
	} else if len(names) == 0 {
		names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(offered)), maps.Keys(asked)))))
	}
	all := make([]TaskCounts, len(names))
	for i, name := range names {
		all[i] = TaskCounts{Name: name, Asked: asked[name]}
		if _, all[i].Offered = offered[name]; all[i].Offered {
			if err := s.countTask(ctx, &all[i]); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (s *Store) countTask(ctx context.Context, c *TaskCounts) error {
	first, now, err := s.ReadyOffers(ctx, c.Name, 1)
	if err != nil {
		return err
	} else if len(first) > 0 && !first[0].At.After(now) {
		c.Oldest = first[0].At
	}
	pipe := s.client.Pipeline()
	var ready, all, taken [shards]*redis.IntCmd
	for i, prefix := range s.prefixes {
		ready[i] = pipe.ZCount(ctx, readyOffers(prefix, c.Name), "-inf", strconv.FormatInt(now.UnixMilli(), 10))
		all[i], taken[i] = pipe.ZCard(ctx, readyOffers(prefix, c.Name)), pipe.ZCard(ctx, takenOffers(prefix, c.Name))
	}
	err = execute(ctx, pipe)
	for i := range shards {
		c.Ready, c.Held, c.Taken = c.Ready+ready[i].Val(), c.Held+max(all[i].Val()-ready[i].Val(), 0), c.Taken+taken[i].Val()
	}
	if len(first) == 0 { // they have come since
		c.Ready, c.Held = c.Held, 0
	}
	return err
}

// KeepTurn takes a turn whether or not another has it.
func (s *Store) KeepTurn(ctx context.Context, chore string, length time.Duration) error {
	return s.client.Set(ctx, s.turnKey(chore), "", length).Err()
}
