package handover

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/jobs"
)

// Offers is one job's engine.Offers.
type Offers struct {
	Client *Client
	// Store is that of the lease, which waits out outages.
	Store *store.Store
	Lease *store.Lease
	Job   string
}

// Put implements engine.Offers.
func (o *Offers) Put(ctx context.Context, e *record.Effect, terms record.Terms, input json.RawMessage) error {
	terms.Trace = tracing.Parent(ctx)
	err := o.Lease.PutOffer(ctx, e, terms, input)
	if err == nil {
		o.Client.NoticeOffer(e.Offer.Name)
	}
	return err
}

// Look implements engine.Offers.
func (o *Offers) Look(ctx context.Context, e *record.Effect, recall record.Recall, room func(bytes int)) (*record.OfferEnd, error) {
	return o.Store.LookAtOffer(ctx, o.Job, e, recall, room)
}

// Ended implements engine.Offers.
func (o *Offers) Ended(ctx context.Context, ids []string) []string {
	return o.Store.EndedOffers(ctx, o.Job, ids)
}

// Await implements engine.Offers.
func (o *Offers) Await(ctx context.Context, offered []record.Effect) {
	o.Client.AwaitTakers(ctx, o.Job, offered)
}

// Drop implements engine.Offers.
func (o *Offers) Drop(ctx context.Context, e *record.Effect) { o.Client.dropOffer(ctx, o.Job, e) }

func (c *Client) dropOffer(ctx context.Context, job string, e *record.Effect) {
	_, _ = c.Store.CheckOffer(ctx, store.RefOf(job, e), store.Steady{}) // or the sweep does
}

// NoticeOffer wakes the takers that wait for a name. If the notice is lost, they look again within a second.
func (c *Client) NoticeOffer(name string) { _ = c.Conn.Publish(c.Namespace.TaskNotice(name), nil) }

// OfferEnded gets the end of one of its offers to a job. If it fails, the sweep does.
func (c *Client) OfferEnded(ctx context.Context, id string) error {
	j, err := c.Store.Peek(ctx, id)
	if errors.Is(err, jobs.ErrUnknown) || errors.Is(err, store.ErrNewer) {
		return nil
	} else if err != nil {
		return err
	} else if _, live := store.Resume.From(j.Status); live {
		return c.resume(ctx, j)
	} else if j.Status == jobs.Dead {
		return c.endDeadOffers(ctx, id)
	}
	return nil
}

// endDeadOffers stores the outcomes that have come for a dead job, so that its operators see them. A replay that comes first does so itself.
func (c *Client) endDeadOffers(ctx context.Context, id string) error {
	j, err := c.Store.Load(ctx, id)
	if err != nil || j.Status != jobs.Dead {
		return err
	}
	for _, e := range j.Records.Offered() {
		ended, err := c.endOffer(ctx, id, e, record.RecallUntaken)
		if ended != nil {
			_, err = c.Store.Amend(ctx, store.Amendment{
				ID: id, Queue: j.Queue, Generation: store.AnyGeneration, Move: store.Resolve, Expect: e.Record(), Batch: record.Batch{Put: []record.Record{*ended}},
			})
			c.dropOffer(ctx, id, &e)
		}
		if errors.Is(err, store.ErrChanged) || errors.Is(err, store.ErrLost) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// endOffer returns the effect's next record, or nil if its offer goes on.
func (c *Client) endOffer(ctx context.Context, id string, e record.Effect, recall record.Recall) (*record.Record, error) {
	end, err := c.Store.LookAtOffer(ctx, id, &e, recall, nil)
	if end == nil {
		return nil, err
	} else if e, err = e.EndOffer(ctx, c.Store, end); err != nil {
		return nil, err
	}
	return new(e.Record()), nil
}

// AwaitTakers gives the takers of a cancelled job's tasks some time to stop and say what they have done, as its worker's own calls would.
// So their outcomes are on record, and neither the job's undos nor its line go on beside them.
func (c *Client) AwaitTakers(ctx context.Context, job string, offered []record.Effect) {
	var taken []string
	for _, e := range offered {
		if end, err := c.Store.LookAtOffer(ctx, job, &e, record.RecallUntaken, nil); end == nil && err == nil {
			taken = append(taken, e.Offer.ID)
		}
	}
	// The sweep ends the take of one that has died. The limit is for when no beat can arrive at all.
	const lookEvery, longest = 100 * time.Millisecond, 5 * time.Minute
	for wait := longest; len(taken) > 0 && wait > 0 && c.Store.Stopping(ctx, job, taken); wait -= lookEvery {
		if clock.Sleep(ctx, lookEvery) != nil {
			return
		}
	}
}

// recallOffers gives a job that is about to be closed the ends of all its offers, in memory. They stay stored
// until the job is gone, for whoever closes it if this caller does not.
func (c *Client) recallOffers(ctx context.Context, j *store.Job) error {
	for _, e := range j.Records.Offered() {
		ended, err := c.endOffer(ctx, j.ID, e, record.RecallAll)
		if err != nil {
			return err
		}
		j.Records[ended.Key] = ended.Value
	}
	return nil
}
