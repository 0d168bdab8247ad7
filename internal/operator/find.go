package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Found is a job in a listing. Cursor, as a query's After, continues the listing behind it.
type Found struct {
	jobs.Record
	Cursor string `json:"cursor"`

	place store.Place
}

// unfetchedSearched is how many of a queue's newest unfetched messages a listing reads, unless it is of queued jobs only. No index has them.
const unfetchedSearched = 5000

// Find yields the jobs that match, the latest to be enqueued first. The records have labels, a failure, open
// questions and waits, and no input, state, output, effects or history. An error, if there is one, comes last.
func (c *Client) Find(ctx context.Context, q Query) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		queues, err := c.queuesOf(ctx, q)
		if err != nil {
			yield(Found{}, err)
			return
		}
		span, _ := q.span() // queuesOf has checked it
		found := c.stored(ctx, q, c.candidates(ctx, q, queues, span))
		for _, queue := range queues {
			if q.Unfetched && !q.Asking && (q.Status == "" || q.Status == jobs.Queued || q.Status == jobs.Cancelled) {
				for _, lane := range wire.Lanes(queue) {
					found = newestOf(found, c.unfetched(ctx, q, lane, span))
				}
			}
		}
		found(yield)
	}
}

// Unsearched is a sentence about the jobs that Find may have passed over for a query, or empty if there are none.
func (c *Client) Unsearched(ctx context.Context, q Query) string {
	if !q.Unfetched || q.Asking || q.Status != "" && q.Status != jobs.Queued {
		return ""
	}
	s, _ := c.survey(ctx) // the listing stands without
	var most, all uint64
	for name, consumer := range s.consumers {
		if cmp.Or(q.Queue, name.Queue()) == name.Queue() {
			most, all = max(most, consumer.NumPending), all+consumer.NumPending
		}
	}
	for name, byGraph := range s.messages {
		if s.consumers[name] == nil && cmp.Or(q.Queue, name.Queue()) == name.Queue() {
			for _, count := range byGraph {
				all += count
			}
			most = max(most, all)
		}
	}
	switch {
	case most > unfetchedSearched && q.Status == "":
		return fmt.Sprintf("Of %d jobs that no worker has fetched, only the newest %d of a queue were searched. A search of the queued jobs covers all.", all, unfetchedSearched)
	case all > 0 && len(q.Labels) > 0:
		return fmt.Sprintf("Jobs that no worker has fetched have only their producers' labels so far, and there are %d.", all)
	}
	return ""
}

func (c *Client) queuesOf(ctx context.Context, q Query) ([]string, error) {
	switch err := q.Check(); {
	case err != nil:
		return nil, err
	case q.Queue != "":
		return []string{q.Queue}, nil
	case len(q.Labels) > 0 && !q.Unfetched: // the index of labels spans all queues
		return nil, nil
	}
	return c.Queues(ctx)
}

// candidates yields jobs that may match, from the index that has the fewest that do not.
func (c *Client) candidates(ctx context.Context, q Query, queues []string, span store.Span) store.Pages {
	switch {
	case len(q.Labels) > 0:
		return c.Store.WithLabels(ctx, q.Labels, span)
	case q.Asking:
		return func(yield func([]store.Place, error) bool) { yield(c.askers(ctx, queues, span)) }
	case q.Queue == "":
		queues = append(slices.Clip(queues), "") // where jobs that were cancelled unseen are
	}
	return c.Store.InQueues(ctx, queues, q.Status, span)
}

// askers finds the jobs that may have an open question. One that asks is paused only once its other branches rest.
func (c *Client) askers(ctx context.Context, queues []string, span store.Span) (places []store.Place, err error) {
	// Such a job is waiting only while no worker has its graph, and is then due within seconds.
	dueBy := map[jobs.Status]time.Time{jobs.Waiting: time.Now().Add(time.Minute)}
	for _, queue := range queues {
		var ids []string
		for _, status := range []jobs.Status{jobs.Queued, jobs.Waiting, jobs.Running, jobs.Paused} {
			key := record.KeyAsked
			if status == jobs.Paused {
				key = ""
			}
			some, err := c.Store.Having(ctx, queue, status, key, dueBy[status])
			if ids = append(ids, some...); err != nil {
				return nil, err
			}
		}
		some, err := c.Store.Sorted(ctx, queue, slices.Compact(slices.Sorted(slices.Values(ids))), span)
		if places = append(places, some...); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(places, func(a, b store.Place) int { return b.Compare(a) })
	return places, nil
}

// stored reads candidates, many together so that they share round trips, and yields those that match.
func (c *Client) stored(ctx context.Context, q Query, candidates store.Pages) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		for page, err := range candidates {
			if err != nil {
				yield(Found{}, err)
				return
			}
			for places := range slices.Chunk(slices.DeleteFunc(page, func(p store.Place) bool { return !q.matchesID(p.ID) }), 128) {
				records := make([]jobs.Record, len(places))
				var reads errgroup.Group
				for i, p := range places {
					reads.Go(func() (err error) {
						records[i], err = c.summary(ctx, p, q)
						return err
					})
				}
				if err := reads.Wait(); err != nil {
					yield(Found{}, err)
					return
				}
				for i, r := range records {
					if r.ID != "" && q.matches(r) && !yield(Found{r, cursor(places[i]), places[i]}, nil) {
						return
					}
				}
			}
		}
	}
}

// summary is empty for a job that has expired.
func (c *Client) summary(ctx context.Context, p store.Place, q Query) (r jobs.Record, err error) {
	j, err := c.Store.Brief(ctx, p.ID, true)
	switch {
	case errors.Is(err, jobs.ErrUnknown):
		return r, nil
	case err != nil:
		return r, err
	case len(q.Labels) > 0 && j.Place() != p, !label.Match(j.AllLabels(), q.Labels): // the entry may be of an earlier job with this id
		return r, nil
	}
	r = j.Inspect(nil, time.Now())
	if j.Status == jobs.Queued || j.Status == jobs.Waiting {
		r.Waits, err = c.withTurn(ctx, j, r.Waits)
	}
	return Summary(r), err
}

// Summary returns what a listing has of a record.
func Summary(r jobs.Record) jobs.Record {
	return jobs.Record{
		ID: r.ID, Graph: r.Graph, Version: r.Version, Queue: r.Queue, Status: r.Status, Undoing: r.Undoing, Parent: r.Parent, InputDigest: r.InputDigest, Labels: r.Labels,
		Failure: r.Failure, Questions: r.Questions, Waits: r.Waits[:min(len(r.Waits), 5)],
		EnqueuedAt: r.EnqueuedAt, WakesAt: r.WakesAt, EndedAt: r.EndedAt, ErasedAt: r.ErasedAt,
		Priority: r.Priority, SkippedFor: r.SkippedFor, Schedule: r.Schedule, ScheduledAt: r.ScheduledAt, OrderKey: r.OrderKey, Tenant: r.Tenant,
	}
}

// unfetched yields the jobs that match and are only in NATS.
func (c *Client) unfetched(ctx context.Context, q Query, lane wire.Lane, span store.Span) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		read, listed := 0, map[string]bool{}
		for m, err := range c.Unfetched(ctx, lane, span) {
			if read++; read > unfetchedSearched && q.Status != jobs.Queued {
				return
			}
			r := jobs.Record{
				ID: m.ID, Graph: m.Graph, Version: m.Version, Queue: m.Queue, Status: jobs.Queued, Labels: m.Labels,
				EnqueuedAt: time.UnixMicro(m.Place.At).UTC().Truncate(time.Millisecond), WakesAt: m.NotBefore, Parent: m.Parent,
				Priority: m.Priority, Schedule: m.Schedule, ScheduledAt: m.ScheduledAt,
			}
			var j *store.Job
			if r.Status = cmp.Or(q.Status, r.Status); err == nil && !listed[m.ID] && q.matches(r) && label.Match(m.Labels, q.Labels) {
				j, err = c.Store.Peek(ctx, m.ID)
			}
			// Redis knows only the id of a job that was cancelled unseen, so a search for any more misses it there.
			cancelled := err == nil && j != nil && j.Graph == "" && j.Status == jobs.Cancelled && (len(q.Labels) > 0 || q.Graph+q.Queue != "")
			if r.Status = jobs.Queued; cancelled {
				r.Status = jobs.Cancelled
			}
			if cancelled || errors.Is(err, jobs.ErrUnknown) {
				if listed[m.ID] = true; q.matches(r) && !yield(Found{r, cursor(m.Place), m.Place}, nil) {
					return
				}
			} else if err != nil && !errors.Is(err, store.ErrNewer) {
				yield(Found{}, err)
				return
			}
		}
	}
}

// newestOf merges two listings.
func newestOf(a, b iter.Seq2[Found, error]) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		next, stop := iter.Pull2(b)
		defer stop()
		other, errOther, more := next()
		// drain passes on b's jobs that are newer than a place.
		drain := func(than store.Place) bool {
			for ; more && (errOther != nil || other.place.Compare(than) > 0); other, errOther, more = next() {
				if !yield(other, errOther) || errOther != nil {
					return false
				}
			}
			return true
		}
		for found, err := range a {
			if err == nil && !drain(found.place) || !yield(found, err) || err != nil {
				return
			}
		}
		drain(store.Place{At: -1})
	}
}
