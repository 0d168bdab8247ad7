package deadletter

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// letter is an entry of the stream, without its body.
type letter struct {
	record.DeadLetter
	// sequence is 0 for a dead job whose entry NATS has lost.
	sequence uint64
	// unreadable is why the message is no dead letter that this release can read.
	unreadable error
	// absent is why an id that the selection names has no entry.
	absent error
}

// openLetter makes a letter of any message, so that a stray one hides no others and can be discarded.
func openLetter(header nats.Header, sequence uint64, stored time.Time) letter {
	d, err := handover.OpenDead(header)
	if err != nil {
		d = record.DeadLetter{
			Format: d.Format, ID: fmt.Sprintf("unreadable-%d", sequence), Died: stored.UTC(),
			Failure: failure.Summary{Class: failure.Invalid, Message: err.Error()},
		}
	}
	return letter{DeadLetter: d, sequence: sequence, unreadable: err}
}

func (l letter) group() string {
	k := l.Kind()
	parts := []string{k.Graph, k.Node, string(k.Class), k.Cause}
	if k.Status != 0 { // which the cause of release 1 lacks
		parts = append(parts, strconv.Itoa(k.Status))
	}
	return wire.IDToken(strings.Join(parts, "\n"))[:groupIDLength]
}

func (l letter) row() store.Row {
	return store.Row{Count: 1, First: l.Died, Last: l.Died, Newest: l.sequence}
}

// doubted reports whether the job died with a call that may have happened, or with a result that an operator gave.
func (l letter) doubted() bool {
	return l.Failure.Class == failure.InDoubt || l.Failure.Uncertain || l.Doubted
}

// named returns a letter that has only an id.
func named(id string) letter { return letter{DeadLetter: record.DeadLetter{ID: id}} }

// find returns a job's newest entry.
func (c *Client) find(ctx context.Context, id string) (letter, error) {
	queue, graph := "*", "*"
	j, err := c.handover.Store.Peek(ctx, id, record.KeyFailure)
	if err != nil && !errors.Is(err, jobs.ErrUnknown) && !errors.Is(err, store.ErrNewer) {
		return letter{}, err
	}
	dead := j != nil && j.Status == jobs.Dead
	if dead {
		queue, graph = j.Queue, j.Graph // which spares the server a search
	}
	msg, _, err := c.handover.FindDead(ctx, queue, graph, id)
	switch {
	case msg != nil:
		return openLetter(msg.Header, msg.Sequence, msg.Time), nil
	case err != nil && !noStream(err):
		return letter{}, err
	case dead:
		f, _ := j.Records.Failure() // Show reports the damage
		if f == nil {
			f = &record.Failure{}
		}
		return letter{DeadLetter: handover.DeadLetter(j, f, j.Due)}, nil
	}
	l := named(id)
	if j == nil {
		l.absent = worded{jobs.ErrUnknown, fmt.Sprintf("job %q has no dead letter: it is %v", id, jobs.ErrUnknown)}
	} else {
		l.absent = operator.Refuse("job %q is not dead: its status is %s", id, j.Status)
	}
	return l, nil
}

// input reads an entry's body, for a job whose checkpoint is gone.
func (c *Client) input(ctx context.Context, l letter) ([]byte, error) {
	stream, err := c.handover.DeadStream(ctx)
	if err != nil {
		return nil, err
	}
	msg, err := stream.GetMsg(ctx, l.sequence)
	if err != nil {
		return nil, fmt.Errorf("reading the dead letter of job %q: %w", l.ID, err)
	}
	return msg.Data, nil
}

// standing is how an entry relates to what Redis holds under its id.
type standing int

const (
	current    standing = iota // the job is dead, and this is its entry
	early                      // the job's worker has stored the entry, and has yet to mark the job dead
	stale                      // the job has been replayed or discarded since
	orphaned                   // Redis has lost the job
	superseded                 // Redis lost the job, and another has taken its id
)

// standingOf takes nil for a job that Redis does not hold.
func standingOf(l letter, j *store.Job) standing {
	if j == nil {
		return orphaned
	}
	switch {
	// A final record of release 1 keeps milliseconds only.
	case j.Graph != l.Graph || j.Enqueued.UnixMilli() != l.Enqueued.UnixMilli():
		return superseded
	// A resolution raises the generation too, but keeps the entry.
	case j.Status == jobs.Dead && (j.Entry <= l.sequence || j.Generation <= l.Generation || l.sequence == 0):
		return current
	case j.Final != nil || j.Generation > l.Generation:
		return stale
	}
	return early
}

// load returns an entry's job, or nil. With records, it reads only those, and no input.
func (c *Client) load(ctx context.Context, l letter, records ...string) (j *store.Job, err error) {
	if len(records) > 0 {
		j, err = c.handover.Store.Peek(ctx, l.ID, records...)
	} else {
		j, err = c.handover.Store.Load(ctx, l.ID)
	}
	switch {
	case errors.Is(err, jobs.ErrUnknown):
		return nil, nil
	case errors.Is(err, store.ErrNewer):
		return nil, operator.Refuse("job %q: %v", l.ID, err)
	}
	return j, err
}

// revive returns the job of an orphaned entry, as far as the entry tells.
func (c *Client) revive(ctx context.Context, l letter) (*store.Job, error) {
	input, err := c.input(ctx, l)
	if err != nil {
		return nil, err
	}
	j := &store.Job{
		ID: l.ID, Graph: l.Graph, Queue: l.Queue, Status: jobs.Dead, Format: l.Format, Meta: store.Meta{Enqueued: l.Enqueued, Secret: l.Secret, Labels: l.Labels},
		Generation: l.Generation, Input: input, Records: record.Records{}, Due: l.Died, Entry: l.sequence,
	}
	j.Priority, j.Schedule, j.ScheduledAt = wire.Priority(l.Priority), l.Schedule, l.ScheduledAt
	j.Records.Apply(j.Records.Fail(&record.Failure{Summary: l.Failure}))
	return j, nil
}
