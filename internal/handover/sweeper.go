package handover

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/wire"
)

const (
	// SweepEvery is how often a sweeper looks at a queue in which something has happened, or soon will.
	SweepEvery = 500 * time.Millisecond
	// surveyEvery is how often it looks at the others. It is no longer than the first sweep is off after an operator's change.
	surveyEvery = 5 * time.Second
	roundLimit  = 10 * time.Second
)

// Sweeper repairs queues. All of a namespace's sweepers take turns, so their number costs Redis next to nothing.
type Sweeper struct {
	client    *Client
	retention time.Duration // of the jobs that it closes
	watched   sync.Map      // the names of queues
	surveyed  time.Time
}

// NewSweeper returns a sweeper, whose Round must not be called concurrently.
func (c *Client) NewSweeper(retention time.Duration) *Sweeper {
	return &Sweeper{client: c, retention: retention}
}

// Watch has the next round look at a queue, and later ones for as long as a job in it is nearly due.
func (s *Sweeper) Watch(queue string) {
	if _, known := s.watched.Load(queue); !known {
		s.watched.Store(queue, true)
	}
}

// Swept is what a round has done.
type Swept struct {
	Overdue, Restored int
	WakeRefused       bool // NATS had no room for a wake-up
}

// Round is to be called every SweepEvery.
func (s *Sweeper) Round(ctx context.Context, queues []string, now time.Time) (swept Swept, failed error) {
	c := s.client
	if !c.Conn.IsConnected() {
		return swept, nats.ErrDisconnected // a turn would be wasted
	}
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	if now.Sub(s.surveyed) >= surveyEvery {
		swept.Restored, failed = s.survey(ctx, queues, s.surveyed.IsZero())
		s.surveyed = now
	}
	var watched []string
	for queue := range s.watched.Range {
		watched = append(watched, queue.(string))
	}
	for _, queue := range s.turns(ctx, "sweep:", watched, SweepEvery) {
		s.watched.Delete(queue) // first, so that a Watch from now on holds
		overdue, soon, err := c.Store.AnyOverdue(ctx, queue, sweepGrace, surveyEvery+SweepEvery)
		if soon || err != nil {
			s.Watch(queue)
		}
		if failed = errors.Join(failed, err); overdue {
			found, err := c.sweep(ctx, queue)
			swept.Overdue, swept.WakeRefused, failed = swept.Overdue+found, swept.WakeRefused || wire.IsFull(err), errors.Join(failed, err)
		}
	}
	return swept, failed
}

// survey watches the queues that have jobs, and puts right what one server holds and the other lacks.
// A sweeper's first needs no turn, since it may be taking the place of one that has just had it.
func (s *Sweeper) survey(ctx context.Context, queues []string, first bool) (restored int, failed error) {
	const unseen = ""
	c := s.client
	if queues = append([]string{unseen}, queues...); !first {
		queues = s.turns(ctx, "survey:", queues, surveyEvery)
	}
	for _, queue := range c.Store.Occupied(ctx, queues) {
		if queue == unseen {
			// Before the first job or worker there is no stream, and nothing to repair.
			if err := c.sweepUnseen(ctx, s.retention); !errors.Is(err, jetstream.ErrStreamNotFound) {
				failed = errors.Join(failed, err)
			}
			continue
		}
		s.Watch(queue)
		n, err := c.restoreDead(ctx, queue)
		restored, failed = restored+n, errors.Join(failed, err, c.Store.Reindex(ctx, queue))
	}
	return restored, failed
}

// turns gives the caller all if Redis does not answer, since the turns lie in one shard and the others may be up.
func (s *Sweeper) turns(ctx context.Context, chore string, queues []string, every time.Duration) []string {
	taken, err := s.client.Store.TakeTurns(ctx, chore, queues, every-every/10)
	if err != nil {
		return queues
	}
	return taken
}
