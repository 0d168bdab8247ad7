package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/jobs"
)

// Place is where a job stands in the order of enqueuing.
type Place struct {
	At int64 // in microseconds, which a score holds exactly
	ID string
}

// PlaceOf returns that of a job.
func PlaceOf(id string, enqueued time.Time) Place { return Place{max(enqueued.UnixMicro(), 0), id} }

// Latest comes after every job.
var Latest = Place{At: 1<<(4*timeDigits) - 1}

// Compare orders places as Redis orders their entries, the oldest first.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.At, other.At), strings.Compare(p.ID, other.ID))
}

func newestFirst(a, b Place) int { return b.Compare(a) }

// Span is the places before one, back to a time.
type Span struct {
	Before Place
	Since  int64
}

// Has reports whether a place is in the span.
func (s Span) Has(p Place) bool { return p.At >= s.Since && p.Compare(s.Before) < 0 }

// Pages are places, the newest first, some at a time. An error, if there is one, comes last.
type Pages = iter.Seq2[[]Place, error]

// WithLabels yields the jobs that may have all of some labels.
func (s *Store) WithLabels(ctx context.Context, labels map[string]string, span Span) Pages {
	return func(yield func([]Place, error) bool) {
		term, err := s.rarest(ctx, labels, span)
		if err != nil {
			yield(nil, err)
			return
		}
		var feeds []*feed
		for _, prefix := range s.prefixes {
			feeds = append(feeds, labelFeed(ctx, prefix, term, span))
		}
		s.merge(ctx, feeds)(yield)
	}
}

// rarest returns the term of the label whose latest entries, in one shard, reach furthest back.
func (s *Store) rarest(ctx context.Context, labels map[string]string, span Span) (rarest string, err error) {
	const sample = 200
	reach := int64(math.MaxInt64)
	for key, value := range labels {
		f := labelFeed(ctx, s.prefixes[0], labelTerm(key, value), span)
		if f.size = sample; len(labels) > 1 {
			if err := s.refill(ctx, []*feed{f}); err != nil {
				return "", err
			}
		}
		if f.done {
			f.reached.At = int64(len(f.places)) - sample
		}
		if f.reached.At <= reach {
			rarest, reach = labelTerm(key, value), f.reached.At
		}
	}
	return rarest, nil
}

// fewJobs is the most of one status in a shard that are read at once and sorted. Of more, enough are among the newest.
const fewJobs = 1000

// InQueues yields the jobs of some queues that may have a status, or all of them for "".
func (s *Store) InQueues(ctx context.Context, queues []string, status jobs.Status, span Span) Pages {
	return func(yield func([]Place, error) bool) {
		shelves, err := s.shelves(ctx, queues, status)
		var feeds []*feed
		for _, sh := range shelves {
			var f []*feed
			if f, err = s.feedsOf(ctx, sh, status, span); err != nil {
				break
			}
			feeds = append(feeds, f...)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		s.merge(ctx, feeds)(yield)
	}
}

func (s *Store) feedsOf(ctx context.Context, sh shelf, status jobs.Status, span Span) ([]*feed, error) {
	if status != "" && sh.count <= fewJobs {
		ids, err := s.members(ctx, sh.keysOf(status))
		if err != nil {
			return nil, err
		}
		places, err := s.places(ctx, sh, ids, true)
		return []*feed{fixedFeed(places, span)}, err
	}
	feeds := []*feed{timeFeed(ctx, sh, span)}
	if status != "" {
		feeds[0].among = sh.keysOf(status)
	}
	if sh.excess <= 0 {
		return feeds, nil
	}
	missing, err := s.unindexed(ctx, sh)
	return append(feeds, fixedFeed(missing, span)), err
}

// Sorted returns some jobs of a queue in their order.
func (s *Store) Sorted(ctx context.Context, queue string, ids []string, span Span) (sorted []Place, err error) {
	byShard := map[string][]string{}
	for _, id := range ids {
		byShard[s.prefix(id)] = append(byShard[s.prefix(id)], id)
	}
	for prefix, ids := range byShard {
		places, err := s.places(ctx, shelf{prefix: prefix, queue: queue}, ids, true)
		if err != nil {
			return nil, err
		}
		sorted = append(sorted, places...)
	}
	return fixedFeed(sorted, span).places, nil
}

// feed reads one index from its newest entries back.
type feed struct {
	// ask queues the read of up to n entries, from those before a place, and returns what gives them.
	ask func(pipe redis.Pipeliner, before Place, n int64) func() []Place
	// among, if set, has indexes of which a job must be in one.
	among []string

	places  []Place // read, and not yet passed on
	reached Place   // everything newer has been read
	size    int64
	done    bool
}

func fixedFeed(places []Place, span Span) *feed {
	places = slices.DeleteFunc(places, func(p Place) bool { return !span.Has(p) })
	slices.SortFunc(places, newestFirst)
	return &feed{places: places, done: true}
}

func labelFeed(ctx context.Context, prefix, term string, span Span) *feed {
	return &feed{reached: span.Before, ask: func(pipe redis.Pipeliner, before Place, n int64) func() []Place {
		reply := pipe.Do(ctx, "ZRANGE", labelsKey(prefix), "("+before.entry(term), "["+Place{At: span.Since}.entry(term), "BYLEX", "REV", "LIMIT", 0, n)
		return func() (places []Place) {
			entries, _ := reply.StringSlice() // the pipeline reports an error
			for _, entry := range entries {
				places = append(places, placeOfEntry(entry))
			}
			return places
		}
	}}
}

// timeFeed's reads begin at a score, so they may repeat entries that share it.
func timeFeed(ctx context.Context, sh shelf, span Span) *feed {
	return &feed{reached: span.Before, ask: func(pipe redis.Pipeliner, before Place, n int64) func() []Place {
		reply := redis.NewZSliceCmd(ctx, "ZRANGE", sh.byTime(), strconv.FormatInt(before.At, 10), span.Since, "BYSCORE", "REV", "LIMIT", 0, n, "WITHSCORES")
		_ = pipe.Process(ctx, reply) // which only queues it
		return func() (places []Place) {
			for _, z := range reply.Val() {
				id, _ := z.Member.(string)
				places = append(places, Place{int64(z.Score), id})
			}
			return places
		}
	}}
}

// merge yields the feeds' places in one order. It reads little at first, and more the longer its caller goes on.
func (s *Store) merge(ctx context.Context, feeds []*feed) Pages {
	return func(yield func([]Place, error) bool) {
		for more := true; more; {
			if err := s.refill(ctx, feeds); err != nil {
				yield(nil, err)
				return
			}
			frontier, page := Place{At: -1}, []Place{}
			for _, f := range feeds {
				if !f.done && f.reached.Compare(frontier) > 0 {
					frontier = f.reached
				}
			}
			for _, f := range feeds {
				n, found := slices.BinarySearchFunc(f.places, frontier, newestFirst)
				if found {
					n++
				}
				page, f.places = append(page, f.places[:n]...), f.places[n:]
			}
			slices.SortFunc(page, newestFirst)
			more = (len(page) == 0 || yield(page, nil)) && frontier.At >= 0
		}
	}
}

func (s *Store) refill(ctx context.Context, feeds []*feed) error {
	const firstRead, largestRead = 16, 2048
	pipe, replies := s.client.Pipeline(), map[*feed]func() []Place{}
	for _, f := range feeds {
		if f.size = max(f.size, firstRead); !f.done && int64(len(f.places)) < f.size/2 {
			replies[f] = f.ask(pipe, f.reached, f.size)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	for f, reply := range replies {
		read := reply()
		f.done = int64(len(read)) < f.size
		read = slices.DeleteFunc(read, func(p Place) bool { return p.Compare(f.reached) >= 0 })
		if f.size < largestRead || len(read) == 0 {
			f.size *= 2
		}
		if len(read) > 0 {
			f.reached = read[len(read)-1]
		}
		kept, err := s.among(ctx, f.among, read)
		if f.places = append(f.places, kept...); err != nil {
			return err
		}
	}
	return nil
}

// among keeps the places whose jobs are in one of some indexes. With none, it keeps all.
func (s *Store) among(ctx context.Context, indexes []string, places []Place) ([]Place, error) {
	if len(indexes) == 0 {
		return places, nil
	}
	pipe, scores := s.client.Pipeline(), map[string][]*redis.FloatCmd{}
	for _, p := range places {
		for _, index := range indexes {
			scores[p.ID] = append(scores[p.ID], pipe.ZScore(ctx, index, p.ID))
		}
	}
	if err := execute(ctx, pipe); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(places, func(p Place) bool {
		return !slices.ContainsFunc(scores[p.ID], func(score *redis.FloatCmd) bool { return score.Err() == nil })
	}), nil
}

// execute runs a pipeline whose commands may find nothing.
func execute(ctx context.Context, pipe redis.Pipeliner) error {
	replies, _ := pipe.Exec(ctx) // each has its own error
	for _, reply := range replies {
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return fmt.Errorf("redis: %w", err)
		}
	}
	return nil
}
