package operator

import (
	"context"
	"errors"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// Statuses lists every status, those that need attention first.
func Statuses() []jobs.Status {
	return []jobs.Status{jobs.Dead, jobs.Paused, jobs.Running, jobs.Waiting, jobs.Queued, jobs.Succeeded, jobs.Cancelled, jobs.Discarded}
}

// Filter chooses jobs. An empty field chooses all.
type Filter struct {
	Status       jobs.Status
	Graph, Queue string
}

// List yields the jobs that a worker has seen, by status and otherwise in no
// order. The records have a failure and open questions, and no input, state,
// output, effects or history. An error, if there is one, comes last.
func (c *Client) List(ctx context.Context, f Filter) iter.Seq2[jobs.Record, error] {
	return func(yield func(jobs.Record, error) bool) {
		queues, statuses := []string{f.Queue}, []jobs.Status{f.Status}
		if f.Queue == "" {
			all, err := c.Queues(ctx)
			if err != nil {
				yield(jobs.Record{}, err)
				return
			}
			queues = append(all, "") // where jobs that were cancelled unseen are
		}
		if f.Status == "" {
			statuses = Statuses()
		}
		// A job that moves on during the listing is met again under its next status.
		listed := map[string]bool{}
		for _, status := range statuses {
			for _, queue := range queues {
				for ids, err := range c.Store.IDs(ctx, queue, status) {
					var page []jobs.Record
					if err == nil {
						page, err = c.summaries(ctx, slices.DeleteFunc(ids, func(id string) bool { return listed[id] }), status)
					}
					if err != nil {
						yield(jobs.Record{}, err)
						return
					}
					for _, r := range page {
						if r.ID == "" || f.Status != "" && r.Status != f.Status || f.Graph != "" && r.Graph != f.Graph {
							continue
						}
						if listed[r.ID] = true; !yield(r, nil) {
							return
						}
					}
				}
			}
		}
	}
}

// summaries reads jobs together, so that they share round trips. One that has expired is left empty.
func (c *Client) summaries(ctx context.Context, ids []string, status jobs.Status) ([]jobs.Record, error) {
	page := make([]jobs.Record, len(ids))
	var reads errgroup.Group
	for i, id := range ids {
		reads.Go(func() error {
			load := c.Store.Load // questions have no fixed key
			if status != jobs.Paused {
				load = func(ctx context.Context, id string) (*store.Job, error) {
					return c.Store.Peek(ctx, id, record.KeyFailure)
				}
			}
			j, err := load(ctx, id)
			if errors.Is(err, jobs.ErrUnknown) {
				return nil
			} else if err != nil {
				return err
			}
			r := j.Describe()
			r.Input, r.InputBytes, r.State, r.Output, r.Effects, r.History, r.Done, r.Due = nil, nil, nil, nil, nil, nil, nil, nil
			page[i] = r
			return nil
		})
	}
	return page, reads.Wait()
}
