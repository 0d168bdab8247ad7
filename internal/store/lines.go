package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/wire"
)

// A ticket is to an admitted job what a message is to any other. A worker takes it, claims the job, and answers it;
// one that is not answered or renewed becomes ready again. So the claim decides, and a ticket too many does no harm.
//
// A line can span queues and priorities, and a tenant's share spans graphs, so all tickets lie in one shard,
// where lua/lines.lua changes them. A job and its ticket are changed one after the other, the job first.

// linesKeys are in the order in which the script takes them.
type linesKeys struct{ tickets, lanes, shares, pending, waiting, ready, turns, timers, lengths, blocked string }

func (s *Store) linesKeys() (named linesKeys, all []string) {
	p := s.prefixes[0] + "lines:"
	k := linesKeys{p + "tickets", p + "lanes", p + "shares", p + "pending", p + "waiting", p + "ready", p + "turns", p + "timers", p + "lengths", p + "blocked"}
	return k, []string{k.tickets, k.lanes, k.shares, k.pending, k.waiting, k.ready, k.turns, k.timers, k.lengths, k.blocked}
}

// changeTicket tells Options.OnReady of the lanes in which a ticket may have become ready.
func (s *Store) changeTicket(ctx context.Context, verb, ticket, token, detail string) error {
	m := &member{size: len(ticket) + len(detail)}
	m.args = append(m.room[:0], verb, ticket, token, detail)
	lanes, err := runGrouped[string](ctx, s, group{script: linesScript, prefix: s.prefixes[0]}, m)
	if s.options.OnReady != nil {
		for lane := range strings.FieldsSeq(lanes) {
			s.options.OnReady(wire.Lane(lane))
		}
	}
	return err
}

// Apply asks for the ticket of a job that a message at a sequence has admitted. With an order, the ticket is pending until
// Look settles it. Once Apply has returned, the message may be acked.
func (s *Store) Apply(ctx context.Context, c Claim, sequence uint64) (err error) {
	j, front := c.Job, c.Begun || c.Job.Generation > 0 // or it has been replayed
	if j.Admission.Line == "" {
		err = s.changeTicket(ctx, "enter", j.ticket(), "", j.application(front))
	} else {
		err = s.changeTicket(ctx, "apply", string(j.Lane()), j.size(), j.Graph+" "+sequenceText(sequence)+" "+j.application(front))
	}
	if err == nil && s.options.SyncLog {
		if err = s.Sync(ctx, j.ID); err == nil {
			err = s.sync(ctx, s.prefixes[0], noCheck)
		}
	}
	return err
}

// Offer wakes an admitted job. One that has left its line goes to the front of it, and one that is to be closed needs no turn.
func (s *Store) Offer(ctx context.Context, j *Job) error {
	verb := "offer"
	if slices.Contains(ending, j.Status) {
		verb = "close"
	}
	return s.changeTicket(ctx, verb, j.ticket(), "", j.application(true))
}

// Leave drops the ticket of a job that will never run again, if it has one.
func (s *Store) Leave(ctx context.Context, j *Job) error {
	if j.Admission == nil {
		return nil
	}
	return s.changeTicket(ctx, "leave", j.ticket(), "", "")
}

// Ticket is one that a worker has taken. Its answers do nothing once it has been offered or taken again.
type Ticket struct {
	ID   string
	Lane wire.Lane
	// For is set if the job is to be passed over for another: the last of its line if Busy, and otherwise a newer one.
	For  *Ticket
	Busy bool

	store        *Store
	stamp, token string
}

func (s *Store) ticket(text string) *Ticket {
	at := min(len(text), stampDigits)
	return &Ticket{ID: text[at:], stamp: text[:at], store: s}
}

// Is reports whether the ticket is a job's, and not that of another with its id.
func (t *Ticket) Is(j *Job) bool { return t.stamp == stampOf(j.Enqueued) }

// Take returns up to a number of a lane's ready tickets, which are the caller's for a time. taker names the caller.
func (s *Store) Take(ctx context.Context, taker string, lane wire.Lane, most int, keep time.Duration) (taken []*Ticket, err error) {
	_, keys := s.linesKeys()
	token := rand.Text()[:12]
	result, err := s.write(ctx, linesScript, append(keys, s.prefixes[0]+"lines:took:"+taker+":"+string(lane)), "take", string(lane), most, token, roundUp(keep))
	if err != nil {
		return nil, err
	}
	reply, err := result.Text()
	if reply == "" {
		return nil, err
	}
	for pair := range slices.Chunk(strings.Split(reply, "\n"), 2) {
		t := s.ticket(pair[0])
		t.Lane, t.token = lane, token
		if why, other, passed := strings.Cut(pair[1], " "); passed {
			t.For, t.Busy = s.ticket(other), why == "busy"
		}
		taken = append(taken, t)
	}
	return taken, err
}

func (t *Ticket) answer(ctx context.Context, verb, detail string) error {
	return t.store.changeTicket(ctx, verb, t.stamp+t.ID, t.token, detail)
}

// Later makes the ticket ready again after a time.
func (t *Ticket) Later(ctx context.Context, d time.Duration) error {
	return t.answer(ctx, "later", strconv.FormatInt(roundUp(d), 10))
}

// Rest leaves the job its line until it is offered.
func (t *Ticket) Rest(ctx context.Context) error { return t.answer(ctx, "rest", "") }

// Died is the answer for a job that is dead. It blocks its line, or leaves it.
func (t *Ticket) Died(ctx context.Context, j *Job) error {
	if j.BlocksLine() {
		return t.answer(ctx, "block", "")
	}
	return t.answer(ctx, "leave", "")
}

// Leave is the answer for a job that has ended. It holds whoever has the ticket now.
func (t *Ticket) Leave(ctx context.Context) error {
	return t.store.changeTicket(ctx, "leave", t.stamp+t.ID, "", "")
}

// Again has a job that was to be passed over come to its line anew, where it is not passed over for the same job again.
func (t *Ticket) Again(ctx context.Context, j *Job) error {
	return t.answer(ctx, "again", j.application(false))
}

// Front is Again for a job that is older than its line.
func (t *Ticket) Front(ctx context.Context, j *Job) error {
	return t.answer(ctx, "again", j.application(true))
}

// RenewTickets keeps some for a time from now.
func RenewTickets(ctx context.Context, tickets []*Ticket, keep time.Duration) error {
	var all errgroup.Group
	for _, t := range tickets {
		all.Go(func() error { return t.answer(ctx, "renew", strconv.FormatInt(roundUp(keep), 10)) })
	}
	return all.Wait()
}

// Backlog counts a lane's tickets.
type Backlog struct {
	// Pending are not in their lines yet, Lined wait behind another, and Blocked are dead and hold their lines.
	Pending, Ready, Lined, Blocked int64
	// Bytes is the size of the jobs that have not begun, except for the PendingBytes.
	Bytes, PendingBytes int64
}

// Backlogs has every lane that has a ticket.
type Backlogs map[wire.Lane]Backlog

func (all Backlogs) read(lane, row string) {
	var b Backlog
	if _, err := fmt.Sscan(row, &b.Pending, &b.PendingBytes, &b.Ready, &b.Lined, &b.Blocked, &b.Bytes); err == nil {
		all[wire.Lane(lane)] = b
	}
}

// Sequences has one of the job stream for each of some graphs.
type Sequences map[string]uint64

// Look makes ready the tickets whose time has come. It also puts pending tickets in their lines, up to each graph's
// sequence in settled, before which the caller knows every message to be admitted. It returns the last that are still pending.
func (s *Store) Look(ctx context.Context, settled Sequences) (_ Backlogs, pending Sequences, _ error) {
	args := []any{"look"}
	for graph, sequence := range settled {
		args = append(args, graph, sequenceText(sequence))
	}
	_, keys := s.linesKeys()
	result, err := s.run(ctx, linesScript, keys, args...) // a take waits for the replicas, which then have this too
	if err != nil {
		return nil, nil, err
	}
	parts, _ := result.Val().([]any)
	if len(parts) != 2 {
		return nil, nil, fmt.Errorf("redis: %w: %v", errUnexpected, result.Val())
	}
	rows, _ := parts[0].([]any)
	lasts, _ := parts[1].([]any)
	backlogs, pending := Backlogs{}, Sequences{}
	for pair := range slices.Chunk(rows, 2) {
		backlogs.read(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	for _, last := range lasts {
		graph, sequence, _ := strings.Cut(fmt.Sprint(last), " ")
		pending[graph], _ = strconv.ParseUint(sequence, 16, 64) // only Apply writes it
	}
	return backlogs, pending, nil
}
