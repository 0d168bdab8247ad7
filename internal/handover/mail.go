package handover

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Mail is the engine's way to the mailboxes.
type Mail struct {
	Client *Client
	// Store is that of the job's lease, which waits out outages.
	Store *store.Store
}

// Take implements engine.Mail.
func (m Mail) Take(ctx context.Context, job string, w record.SignalWait, expire bool) (*graph.Signal, bool, error) {
	// The stream first: a signal that leaves it meanwhile is then in its mailbox.
	return m.Store.TakeSignal(ctx, job, w, expire && m.Client.deliveredUpTo(ctx, w.Expires))
}

// Withdraw implements engine.Mail.
func (m Mail) Withdraw(ctx context.Context, w record.SignalWait) error {
	next, err := m.Store.WithdrawWait(ctx, w)
	_ = m.Client.tell(ctx, next) // or the sweep does
	return err
}

// withdrawWaits takes a job that has ended out of the mailboxes' lines. Where that fails, the sweep does it later.
func (c *Client) withdrawWaits(ctx context.Context, j *store.Job) {
	for _, w := range j.Records.SignalWaits() {
		if w.Expired == "" && (Mail{c, c.Store}).Withdraw(ctx, w) != nil {
			return
		}
	}
}

// deliveredUpTo reports whether the signal stream is known to hold nothing that was sent by a time.
func (c *Client) deliveredUpTo(ctx context.Context, t time.Time) bool {
	if !c.Conn.IsConnected() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	stream, err := c.JS.Stream(ctx, c.Namespace.SignalsStream())
	if err != nil {
		return errors.Is(err, jetstream.ErrStreamNotFound)
	}
	state := stream.CachedInfo().State
	return state.Msgs == 0 || state.FirstTime.After(t)
}

// tell wakes a wait's job if a signal is set aside for it. If the job no longer waits, the signal goes to the next in line. w may be nil.
func (c *Client) tell(ctx context.Context, w *store.Waiter) error {
	for w != nil {
		j, err := c.Store.Peek(ctx, w.Job, w.At)
		var wait record.SignalWait
		switch {
		case errors.Is(err, store.ErrNewer):
			return nil
		case err == nil:
			wait, _ = j.Records.SignalWait(w.At) // a job with a damaged one dies when it runs
		case !errors.Is(err, jobs.ErrUnknown):
			return err
		}
		if wait.ID != w.ID {
			wait = record.SignalWait{}
		}
		if wait.Open() {
			if _, live := store.Resume.From(j.Status); live && w.Aside {
				return c.resume(ctx, j)
			} else if live {
				return nil
			}
		}
		if w, err = c.Store.ForgetWaiter(ctx, w, wait.Signal); err != nil {
			return err
		}
	}
	return nil
}

// resume has a job run again, after its present run if it has one.
func (c *Client) resume(ctx context.Context, j *store.Job) error {
	if j.Status == jobs.Queued && !j.Leased {
		return nil // its next run begins after the signal was set aside
	}
	_, err := c.Store.Amend(ctx, store.Amendment{ID: j.ID, Queue: j.Queue, Generation: store.AnyGeneration, Move: store.Resume})
	if err == nil {
		j, err = c.Store.PeekInput(ctx, j.ID)
	}
	if errors.Is(err, store.ErrChanged) || errors.Is(err, jobs.ErrUnknown) {
		return nil // it has ended or died meanwhile, which the sweep finds
	} else if err == nil {
		c.Deliver(ctx, j)
	}
	return err
}

// StreamedSignals yields the signals that are still in the stream, oldest first. It leaves out malformed ones, and takes none.
func (c *Client) StreamedSignals(ctx context.Context) iter.Seq2[graph.Signal, error] {
	return func(yield func(graph.Signal, error) bool) {
		stream, err := c.JS.Stream(ctx, c.Namespace.SignalsStream())
		for from := uint64(1); err == nil && from <= stream.CachedInfo().State.LastSeq; {
			var msg *jetstream.RawStreamMsg
			if msg, err = c.nextSignal(ctx, stream, from); msg == nil {
				break
			}
			from = msg.Sequence + 1
			if s, malformed := c.openSignal(msg); malformed == nil && !yield(s, nil) {
				return
			}
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			yield(graph.Signal{}, wire.StreamError(c.Namespace.SignalsStream(), wire.WithDenial(c.Conn, err)))
		}
	}
}

func (c *Client) nextSignal(ctx context.Context, stream jetstream.Stream, from uint64) (*jetstream.RawStreamMsg, error) {
	return nextMessage(ctx, stream, c.Namespace.Signal("*"), from)
}

func (c *Client) openSignal(msg *jetstream.RawStreamMsg) (graph.Signal, error) {
	s, err := c.Namespace.OpenSignal(msg)
	return graph.Signal{Name: s.Name, Key: s.Key, ID: s.ID, Data: s.Data, SentAt: msg.Time.UTC()}, err
}
