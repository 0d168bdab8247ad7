package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/schedule"
)

// All schedules lie in one shard, so that an idle fleet asks one key whether any is due:
//
//	ns:{0}:schedule:NAME         hash: revision, state, and its member of the index of health
//	ns:{0}:schedules             sorted set of names, in the order of their text
//	ns:{0}:schedules:due         sorted set of names, by when each needs anything done
//	ns:{0}:schedules:health      sorted set of "GRAPH NAME", by when each counts as failing
//	ns:{0}:schedules:declared    hash: for each that a graph has declared, its digest or RemovedDigest

// RemovedDigest stands for a schedule that its graph no longer declares.
const RemovedDigest = "removed"

// ErrNoSchedule means that there is none of that name.
var ErrNoSchedule = errors.New("there is no schedule")

func (s *Store) scheduleKeys(name string) []string {
	p := s.prefixes[0]
	return []string{p + "schedules:due", p + "schedules", p + "schedules:health", p + "schedules:declared", p + "schedule:" + name}
}

// Schedule is one as it was read.
type Schedule struct {
	// State is nil if there was none, or if it cannot be read.
	*schedule.State
	// Now is the time of the reading, on Redis's clock.
	Now      time.Time
	name     string
	revision string
}

// ReadSchedule fails with ErrNoSchedule, or with why the state cannot be read. SwapSchedule takes its result all the same.
func (s *Store) ReadSchedule(ctx context.Context, name string) (read Schedule, err error) {
	pipe := s.client.Pipeline()
	fields, now := pipe.HMGet(ctx, s.scheduleKeys(name)[4], "revision", "state"), pipe.Time(ctx)
	if err := execute(ctx, pipe); err != nil {
		return read, err
	}
	read = Schedule{Now: now.Val().UTC(), name: name}
	state, found := fields.Val()[1].(string)
	if read.revision, _ = fields.Val()[0].(string); !found {
		return read, fmt.Errorf("%w %q; `cairn schedule list` lists them", ErrNoSchedule, name)
	} else if read.State, err = schedule.Parse(state); err != nil {
		return read, fmt.Errorf("schedule %q: %w", name, err)
	}
	return read, nil
}

// Stored reports whether Redis answered that it holds the schedule.
func (s Schedule) Stored() bool { return s.revision != "" }

// SwapSchedule stores a schedule's state, or deletes it for nil. It fails with ErrChanged if anyone else has since it was read, and with ErrNoRoom.
func (s *Store) SwapSchedule(ctx context.Context, changed Schedule) error {
	var state []byte
	var wake, failing int64
	var member, digest string
	if next := changed.State; next != nil {
		state, wake, failing, member = next.Encode(), millis(next.WakeAt()), millis(next.FailingFrom()), next.Graph+" "+next.Name
		if _, declared := schedule.Declared(next.Name); next.Removed {
			digest = RemovedDigest
		} else if declared {
			digest = next.Digest()
		}
	}
	result, err := s.write(ctx, scheduleScript, s.scheduleKeys(changed.name), "swap", changed.name, changed.revision, rand.Text(), state, wake, failing, member, digest)
	if err != nil {
		return err
	}
	switch reply, _ := result.StringSlice(); strings.Join(reply, "") {
	case "ok":
		return nil
	case "no_room":
		return ErrNoRoom
	}
	return ErrChanged
}

// DueSchedules returns up to a number of names, and keeps them from other callers for a time. With none, wait is how long until one is due, or negative.
func (s *Store) DueSchedules(ctx context.Context, most int, keep time.Duration) (names []string, wait time.Duration, err error) {
	result, err := s.run(ctx, scheduleScript, s.scheduleKeys("")[:1], "due", most, keep.Milliseconds())
	if err != nil {
		return nil, 0, err
	}
	reply, err := result.StringSlice()
	if err != nil {
		return nil, 0, err
	}
	ms, err := strconv.ParseInt(reply[0], 10, 64)
	return reply[1:], time.Duration(min(ms, maxWait.Milliseconds())) * time.Millisecond, err
}

// ScheduleNames returns up to a number that come after a name, which may be empty.
func (s *Store) ScheduleNames(ctx context.Context, after string, most int) ([]string, error) {
	names, err := s.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.scheduleKeys("")[1], Start: "(" + after, Stop: "+", ByLex: true, Count: int64(most)}).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return names, nil
}

// DeclaredSchedules returns their digests by name.
func (s *Store) DeclaredSchedules(ctx context.Context) (map[string]string, error) {
	digests, err := s.client.HGetAll(ctx, s.scheduleKeys("")[3]).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return digests, nil
}

// FailingSchedules returns the names of those that have stopped succeeding, by graph, and the number of all schedules.
func (s *Store) FailingSchedules(ctx context.Context) (failing map[string][]string, all int64, err error) {
	now, err := s.Now(ctx)
	if err != nil {
		return nil, 0, err
	}
	keys, pipe := s.scheduleKeys(""), s.client.Pipeline()
	members, count := pipe.ZRangeByScore(ctx, keys[2], &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(millis(now), 10)}), pipe.ZCard(ctx, keys[1])
	err, failing = execute(ctx, pipe), map[string][]string{}
	for _, member := range members.Val() {
		graph, name, _ := strings.Cut(member, " ")
		failing[graph] = append(failing[graph], name)
	}
	return failing, count.Val(), err
}
