package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/progress"
)

// Backlogs is Look's first result, for whoever may only read.
func (s *Store) Backlogs(ctx context.Context) (Backlogs, error) {
	keys, _ := s.linesKeys()
	rows, err := s.client.HGetAll(ctx, keys.lanes).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	all := Backlogs{}
	for lane, row := range rows {
		all.read(lane, row)
	}
	return all, nil
}

// Share is what one tenant has in one lane. Tenant is empty for the jobs that have none.
type Share struct {
	Lane           wire.Lane
	Tenant         string
	Ready, Running int64
}

// Shares returns all that have a job ready or running.
func (s *Store) Shares(ctx context.Context) (all []Share, err error) {
	keys, _ := s.linesKeys()
	rows, err := s.client.HGetAll(ctx, keys.shares).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	for name, row := range rows {
		lane, tenant, _ := strings.Cut(name, " ")
		share := Share{Lane: wire.Lane(lane), Tenant: shownTenant(tenant)}
		if _, err := fmt.Sscan(row, &share.Ready, &share.Running); err == nil && !share.Lane.Closes() {
			all = append(all, share)
		}
	}
	return all, nil
}

// Line is the jobs of one graph and key.
type Line struct {
	// Holder is the id of the job that has the turn. It is empty if the line is.
	Holder string
	// Length counts the jobs behind it, and Next has the first of them.
	Length int64
	Next   []string
	// BlockedSince is when the holder died, if it is dead.
	BlockedSince time.Time
}

// CrowdedLines returns the digests of up to a number of blocked lines, the oldest first, and of as many of the longest.
func (s *Store) CrowdedLines(ctx context.Context, most int) (digests []string, err error) {
	keys, _ := s.linesKeys()
	pipe := s.client.Pipeline()
	blocked := pipe.ZRange(ctx, keys.blocked, 0, int64(most)-1)
	longest := pipe.ZRangeArgs(ctx, redis.ZRangeArgs{Key: keys.lengths, Start: 0, Stop: most - 1, Rev: true})
	err = execute(ctx, pipe)
	seen := map[string]bool{"": true}
	for _, digest := range append(blocked.Val(), longest.Val()...) {
		if !seen[digest] {
			seen[digest], digests = true, append(digests, digest)
		}
	}
	return digests, err
}

// under chooses the first members of a sorted set that begin with some words.
func under(key, words string, most int64) redis.ZRangeArgs {
	return redis.ZRangeArgs{Key: key, Start: "[" + words + " ", Stop: "(" + words + "!", ByLex: true, Count: most}
}

// Line reads one by its digest, with up to a number of the jobs that wait in it.
func (s *Store) Line(ctx context.Context, digest string, next int) (l Line, err error) {
	keys, _ := s.linesKeys()
	pipe := s.client.Pipeline()
	holder, length, blocked := pipe.HGet(ctx, keys.tickets, "h "+digest), pipe.ZScore(ctx, keys.lengths, digest), pipe.ZScore(ctx, keys.blocked, digest)
	waiting := pipe.ZRangeArgs(ctx, under(keys.waiting, digest, int64(max(next, 1))))
	err = execute(ctx, pipe)
	l = Line{Holder: s.ticket(holder.Val()).ID, Length: int64(length.Val()), BlockedSince: fromMillis(int64(blocked.Val()))}
	for _, member := range waiting.Val()[:min(next, len(waiting.Val()))] {
		if parts := strings.SplitN(member, " ", 3); len(parts) == 3 {
			l.Next = append(l.Next, s.ticket(parts[2]).ID)
		}
	}
	return l, err
}

// Turn says what an admitted job's ticket waits for. It is nil if the job's own records say that.
func (s *Store) Turn(ctx context.Context, j *Job, now time.Time) (*progress.Wait, error) {
	keys, _ := s.linesKeys()
	entry, err := s.client.HGet(ctx, keys.tickets, j.ticket()).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	w := j.turn()
	switch state, _, _ := strings.Cut(entry, " "); state {
	case "ready":
		return &progress.Wait{Reason: progress.Slot}, nil
	case "timed", "taken":
		if j.Sequence == 0 || j.Due.After(now) { // it has begun, or is delayed
			return nil, nil
		}
		return &progress.Wait{Reason: progress.Slot}, nil
	case "quiet":
		if j.Admission.Debounce == 0 { // it waits a moment at the front of its line
			return &progress.Wait{Reason: progress.Slot}, nil
		}
		w.Reason, w.Until = progress.Debounce, fromMillis(int64(s.client.ZScore(ctx, keys.timers, j.ticket()).Val()))
	case "lined":
		line, err := s.Line(ctx, j.Admission.Line, 0)
		w.Behind, w.Blocked = line.Holder, !line.BlockedSince.IsZero()
		return &w, err
	default:
		return nil, nil
	}
	return &w, nil
}

// tenantsAged bounds the tenants whose next ticket OldestReady reads.
const tenantsAged = 64

// OldestReady returns when the oldest job was enqueued that is next for its tenant and has not begun, or zero.
func (s *Store) OldestReady(ctx context.Context, lane wire.Lane) (oldest time.Time, err error) {
	keys, _ := s.linesKeys()
	turns, err := s.client.ZRangeArgs(ctx, under(keys.turns, string(lane), tenantsAged)).Result()
	if err != nil {
		return oldest, fmt.Errorf("redis: %w", err)
	}
	pipe, firsts, names := s.client.Pipeline(), []*redis.StringSliceCmd{}, []string{""}
	for _, turn := range turns {
		firsts = append(firsts, pipe.ZRangeArgs(ctx, under(keys.ready, string(lane)+turn[strings.LastIndex(turn, " "):], 1)))
	}
	if err := execute(ctx, pipe); err != nil {
		return oldest, err
	}
	for _, first := range firsts {
		if parts := strings.SplitN(strings.Join(first.Val(), ""), " ", 4); len(parts) == 4 {
			names = append(names, parts[3])
		}
	}
	entries, err := s.client.HMGet(ctx, keys.tickets, names...).Result()
	if err != nil {
		return oldest, fmt.Errorf("redis: %w", err)
	}
	for i, entry := range entries {
		// Its first take sets a ticket's size to 0.
		if parts := strings.SplitN(fmt.Sprint(entry), " ", 4); len(parts) == 4 && parts[2] != "0" {
			micros, _ := strconv.ParseInt(s.ticket(names[i]).stamp, 10, 64) // only stampOf writes it
			if at := time.UnixMicro(micros).UTC(); oldest.IsZero() || at.Before(oldest) {
				oldest = at
			}
		}
	}
	return oldest, nil
}
