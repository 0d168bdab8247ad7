package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// Fate is what has become of a signal.
type Fate string

// The fates. The last three are losses.
const (
	Stored    Fate = "stored"
	Repeated  Fate = "repeated"
	Malformed Fate = "malformed"
	Refused   Fate = "refused"
	Expired   Fate = "expired"
)

// Fates lists them all.
func Fates() []Fate { return []Fate{Stored, Repeated, Malformed, Refused, Expired} }

const (
	mailSweepEvery = 2 * time.Second
	signalPull     = 5 * time.Second
	batchWait      = 5 * time.Millisecond
	// gapPatience is how long a courier leaves earlier signals to the one that has fetched them.
	gapPatience = 200 * time.Millisecond
	// deniedWait is the pause of a courier that may not use the stream, as with the permissions of release 1.
	deniedWait = time.Minute
)

// Courier carries signals from their stream into their mailboxes, and sweeps those. Every worker and every `cairn serve` has one.
//
// JetStream deals messages to all of them, and gives a dead one's to the others only later. So a courier stores no signal
// while the stream has an earlier one that it has not stored: it reads that by its sequence, and stores it first.
// A signal that is stored twice counts once.
type Courier struct {
	Mail
	Limits store.MailLimits
	Log    zerolog.Logger
	// Count gets each signal's fate, from several goroutines.
	Count func(Fate)

	stream jetstream.Stream
	// through is the sequence up to which every signal is known to be stored.
	through uint64
}

// Run works until ctx ends. It outlasts a missing stream and any outage, since jobs go on without signals.
func (c *Courier) Run(ctx context.Context) {
	c.Limits = c.Limits.WithDefaults()
	trouble := c.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() {
		for clock.Sleep(ctx, mailSweepEvery) == nil {
			if err := c.Sweep(ctx); err != nil && ctx.Err() == nil {
				trouble.Warn().Err(err).Msg("cannot sweep the signals' mailboxes")
			}
		}
	})
	for pause := time.Duration(0); clock.Sleep(ctx, pause) == nil; {
		err := c.carry(ctx)
		if pause = 250 * time.Millisecond; errors.Is(err, nats.ErrPermissionViolation) {
			pause = deniedWait
		} else if errors.Is(err, errNoStream) {
			pause = mailSweepEvery
		}
		if ctx.Err() == nil && c.Client.Conn.IsConnected() {
			trouble.Warn().Err(err).Msg("cannot deliver signals; jobs go on, and signals wait in NATS")
		}
	}
}

var errNoStream = errors.New("run `cairn setup`")

// carry returns only with an error.
func (c *Courier) carry(ctx context.Context) error {
	consumer, err := c.connect(ctx)
	for err == nil {
		var batch []jetstream.Msg
		if batch, err = fetchSignals(ctx, consumer); len(batch) > 0 {
			err = cmp.Or(c.deliver(ctx, batch), err)
		}
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

func (c *Courier) connect(ctx context.Context) (_ jetstream.Consumer, err error) {
	ns, js := c.Client.Namespace, c.Client.JS
	if !c.Client.Conn.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	c.through = 0 // the stream may have been made anew
	if c.stream, err = js.Stream(ctx, ns.SignalsStream()); errors.Is(err, jetstream.ErrStreamNotFound) {
		if err = ns.EnsureSignals(ctx, js, wire.StreamOptions{}); err != nil {
			// Not wrapped: a user who may only read it must look again soon.
			return nil, fmt.Errorf("%s; %w", err.Error(), errNoStream)
		}
		c.stream, err = js.Stream(ctx, ns.SignalsStream())
	}
	if err != nil {
		return nil, wire.StreamError(ns.SignalsStream(), wire.WithDenial(c.Client.Conn, err))
	}
	return ns.EnsureSignalConsumer(ctx, js)
}

// fetchSignals waits for one message, and then takes those behind it.
func fetchSignals(ctx context.Context, consumer jetstream.Consumer) (batch []jetstream.Msg, err error) {
	pulling, cancel := context.WithTimeout(ctx, signalPull)
	defer cancel()
	first, err := consumer.Fetch(1, jetstream.FetchContext(pulling))
	if err != nil {
		return nil, err
	}
	for msg := range first.Messages() {
		batch = append(batch, msg)
	}
	if err := first.Error(); len(batch) == 0 && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	} else if len(batch) == 0 {
		return nil, nil
	}
	meta, err := batch[0].Metadata()
	if err != nil || meta.NumPending == 0 {
		return batch, err
	}
	// Not FetchNoWait, which gets no answer while the consumer is at its limit of unacked messages.
	rest, err := consumer.Fetch(wire.PullLimit(consumer, int(min(meta.NumPending, wire.SignalBatch-1))), jetstream.FetchMaxWait(batchWait))
	if err != nil {
		return batch, err
	}
	for msg := range rest.Messages() {
		batch = append(batch, msg)
	}
	return batch, nil
}

// deliver stores a batch and all that lies before and between its messages, and then acks the batch.
func (c *Courier) deliver(ctx context.Context, batch []jetstream.Msg) error {
	own := map[uint64]*jetstream.RawStreamMsg{}
	for _, msg := range batch {
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		own[meta.Sequence.Stream] = &jetstream.RawStreamMsg{Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(), Sequence: meta.Sequence.Stream, Time: meta.Timestamp}
	}
	sequences := slices.Sorted(maps.Keys(own))
	if sequences[0] <= c.through { // it has come again, or from a stream that was made anew
		c.through = 0
	}
	if err := c.awaitEarlier(ctx, sequences[0]); err != nil {
		return err
	}
	var inOrder []*jetstream.RawStreamMsg
	next := c.through + 1
	for _, sequence := range sequences {
		for next < sequence {
			other, err := c.Client.nextSignal(ctx, c.stream, next)
			if err != nil {
				return wire.WithDenial(c.Client.Conn, err)
			} else if other == nil || other.Sequence >= sequence {
				break
			}
			inOrder, next = append(inOrder, other), other.Sequence+1
		}
		inOrder, next = append(inOrder, own[sequence]), sequence+1
	}
	if err := c.storeAll(ctx, inOrder, own); err != nil {
		return err
	}
	c.through = next - 1
	for _, msg := range batch {
		_ = msg.Ack() // if it is lost, the signal comes again and counts once
	}
	return nil
}

// awaitEarlier spares the courier the work of another that is alive. It gives up once the stream's start has stood still for a while.
func (c *Courier) awaitEarlier(ctx context.Context, first uint64) error {
	for pause, moved := time.Millisecond, time.Now(); c.through+1 < first && time.Since(moved) < gapPatience; pause = min(2*pause, 16*time.Millisecond) {
		oldest, err := c.Client.nextSignal(ctx, c.stream, c.through+1)
		switch {
		case err != nil:
			return wire.WithDenial(c.Client.Conn, err)
		case oldest == nil || oldest.Sequence >= first:
			c.through = first - 1
			return nil
		case oldest.Sequence > c.through+1:
			c.through, moved = oldest.Sequence-1, time.Now()
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// storeAll stores each key's signals in order, and different keys' side by side. Only the courier that acks a signal tells of its loss.
func (c *Courier) storeAll(ctx context.Context, messages []*jetstream.RawStreamMsg, own map[uint64]*jetstream.RawStreamMsg) error {
	type opened struct {
		graph.Signal
		own bool
	}
	byKey := map[string][]opened{}
	for _, msg := range messages {
		if s, err := c.Client.openSignal(msg); err == nil {
			byKey[s.Key] = append(byKey[s.Key], opened{s, own[msg.Sequence] != nil})
		} else if own[msg.Sequence] != nil {
			c.lost(Malformed, s, err)
		}
	}
	var all errgroup.Group
	for key, signals := range byKey {
		all.Go(func() error {
			for _, s := range signals {
				if err := c.store(ctx, s.Signal, s.own); err != nil {
					return err
				}
			}
			return c.Store.Sync(ctx, key)
		})
	}
	return all.Wait()
}

func (c *Courier) store(ctx context.Context, s graph.Signal, own bool) error {
	waiter, err := c.Store.PutSignal(ctx, s, c.Limits)
	switch refused := errors.Is(err, store.ErrMailboxFull) || errors.Is(err, store.ErrScript); {
	case err == nil:
		c.Count(Stored)
		_ = c.Client.tell(ctx, waiter) // or the sweep does
	case !refused && !errors.Is(err, store.ErrDuplicate):
		return err
	case own && refused:
		c.lost(Refused, s, err)
	case own:
		c.Count(Repeated)
	}
	return nil
}

// lost leaves the signal's data out of the log, since nothing says whether that is secret.
func (c *Courier) lost(fate Fate, s graph.Signal, why error) {
	c.Count(fate)
	c.Log.Warn().Err(why).Str("signal", record.Cut(s.Name, names.TextBytes)).Str("key", record.Cut(s.Key, names.TextBytes)).
		Str("id", record.Cut(s.ID, names.TextBytes)).Str("outcome", string(fate)).Msg("dropped a signal")
}

var errUnread = errors.New("it expired unread")

// Sweep drops the signals whose lifetime has ended, and makes up for each wake-up and withdrawal that a crash has cut
// short. It does nothing unless it is this caller's turn.
func (c *Courier) Sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	more, err := c.Client.Store.TakeTurn(ctx, "mail", mailSweepEvery-mailSweepEvery/10)
	for began := time.Now(); more && err == nil && time.Since(began) < mailSweepEvery; {
		more, err = c.Client.Store.SweepMail(ctx, func(s graph.Signal) { c.lost(Expired, s, errUnread) }, func(w *store.Waiter) error { return c.Client.tell(ctx, w) })
	}
	return err
}
