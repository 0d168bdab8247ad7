package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Erasure chooses jobs in any status: by their ids, or else those that have all of some labels.
type Erasure struct {
	IDs    []string          `json:"ids,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Erase removes the data of jobs from NATS and Redis: inputs, states, outputs, steps, labels, errors, and the results
// of their effects. It erases the results of their business keys too, also of jobs that have expired.
// Ids and keys are kept and still deduplicate, as are the times and who did what.
//
// A dead job is discarded first, on the terms of [Client.Discard]. A job that may yet run is refused: cancel it first.
func (c *Client) Erase(ctx context.Context, e Erasure, o Options) (Summary, error) {
	s := Selection{IDs: e.IDs, Labels: e.Labels}
	if len(e.IDs) > 0 == (len(e.Labels) > 0) {
		return Summary{}, invalid("give either job ids or labels")
	}
	s, err := c.pin(ctx, s)
	if err != nil {
		return Summary{}, err
	}
	messages, unsearched, err := c.toErase(ctx, s)
	if err == nil {
		err = o.confirm(len(messages))
	}
	if err != nil {
		return Summary{}, err
	}
	ch := c.newChange(s, o, len(messages))
	var ids []letter
	for _, id := range slices.Sorted(maps.Keys(messages)) {
		ids = append(ids, named(id))
	}
	summary, err := ch.run(ctx, each(ids), func(ctx context.Context, l letter) error { return ch.erase(ctx, l.ID, messages[l.ID]) })
	if summary.Unsearched = unsearched; err == nil && len(e.Labels) > 0 {
		var more int
		more, err = c.handover.Store.EraseResultsOfLabels(ctx, e.Labels)
		summary.Results = max(summary.Results, more) // which counts those of the jobs above again
	}
	return summary, err
}

// toErase returns the ids of the selected jobs, each with the sequences of its messages that no worker has fetched.
func (c *Client) toErase(ctx context.Context, s Selection) (found map[string][]uint64, unsearched int, err error) {
	found = map[string][]uint64{}
	for _, id := range s.IDs {
		found[id] = nil
	}
	if len(s.Labels) > 0 {
		for job, err := range c.operator().Find(ctx, operator.Query{Labels: s.Labels}) {
			if found[job.ID] = nil; err != nil {
				return nil, 0, err
			}
		}
		for l, err := range c.letters(ctx, s) { // Redis may have lost the job
			if found[l.ID] = nil; err != nil {
				return nil, 0, err
			}
		}
	}
	queues, err := c.operator().Queues(ctx)
	for _, lane := range wire.Lanes(queues...) {
		for m, err := range c.handover.Unfetched(ctx, lane, store.Span{Before: store.Latest}) {
			if err != nil {
				return nil, 0, err
			} else if _, wanted := found[m.ID]; wanted || len(s.Labels) > 0 && label.Match(m.Labels, s.Labels) {
				found[m.ID] = append(found[m.ID], m.Sequence)
			} else if !m.Wake && slices.ContainsFunc(label.Keys(s.Labels), func(key string) bool { return m.Labels[key] == "" }) {
				unsearched++
			}
		}
	}
	return found, unsearched, err
}

// erase is safe to repeat, and the job's labels go last, so that a second call finds what the first left.
func (ch *change) erase(ctx context.Context, id string, messages []uint64) error {
	l, err := ch.find(ctx, id)
	if err == nil && l.absent == nil {
		err = ch.apply(ctx, l, ch.discard)
	}
	if err != nil && !errors.Is(err, errAlready) {
		return err
	}
	j, err := ch.awaitEnd(ctx, id, messages)
	unknown := errors.Is(err, jobs.ErrUnknown)
	switch {
	case unknown && len(messages) > 0:
		return operator.Refuse("job %q is queued; cancel it, and then erase it", id)
	case err != nil && !unknown:
		return err
	}
	results, err := ch.handover.Store.EraseResultsOfJob(ctx, id)
	ch.update(func(s *Summary) { s.Results += results })
	switch {
	case err != nil:
		return err
	case unknown && results == 0:
		return worded{jobs.ErrUnknown, fmt.Sprintf("job %q is unknown, and nothing of it is stored; check its spelling", id)}
	case unknown || !j.Final.ErasedAt.IsZero():
		return nil
	}
	return ch.handover.Store.Erase(ctx, j, ch.options.By, time.Now())
}

// awaitEnd returns a job once it is finished and has no message left. It closes one that was cancelled, unless a worker is doing so.
func (ch *change) awaitEnd(ctx context.Context, id string, messages []uint64) (j *store.Job, err error) {
	err = retry.Do(ctx, retry.WithMaxRetries(uint64(earlyPatience/tick), retry.NewConstant(tick)), func(ctx context.Context) (err error) {
		switch j, err = ch.handover.Store.Load(ctx, id); {
		case errors.Is(err, store.ErrNewer):
			return operator.Refuse("job %q: %v", id, err)
		case err != nil:
			return err
		case j.Final == nil && j.Status != jobs.Cancelled && j.Status != jobs.Discarded:
			return operator.Refuse("job %q is %s; cancel it, and then erase it", id, j.Status)
		case j.Leased && j.Due.After(time.Now()):
			return retry.RetryableError(operator.Refuse("job %q is cancelled, but its worker has yet to let go of it; try again", id))
		}
		// The messages go first, since it is the job's record that keeps them from running it anew.
		_, own := wire.Stored(j.AckSubject)
		for _, sequence := range append(messages, own) {
			if err := ch.handover.DeleteMessage(ctx, sequence, id); err != nil {
				return err
			}
		}
		if j.Final != nil {
			return nil
		}
		if err = ch.close(ctx, letter{}, j, store.Amendment{Move: store.Close}); err != nil && !errors.Is(err, store.ErrChanged) {
			return err
		}
		return retry.RetryableError(cmp.Or(err, store.ErrChanged))
	})
	return j, err
}
