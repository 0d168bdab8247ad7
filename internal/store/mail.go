package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
)

// A key's mailboxes lie in the shard of that key, and a job that waits in the shard of its id. So no script sees
// both. A signal is set aside for a wait, and stays in its mailbox until the wait's job has it on record.

// MailLimits bound each mailbox. A field that is zero has its default.
type MailLimits struct {
	Lifetime       time.Duration // of a signal that nobody reads, and of its id
	Signals, Bytes int
}

// WithDefaults fills the fields that are zero.
func (l MailLimits) WithDefaults() MailLimits {
	return MailLimits{cmp.Or(l.Lifetime, 7*24*time.Hour), cmp.Or(l.Signals, 10_000), cmp.Or(l.Bytes, 16<<20)}
}

// Why a signal was not stored.
var (
	ErrDuplicate   = errors.New("its id has been seen")
	ErrMailboxFull = errors.New("its mailbox has no room for it")
	ErrNoRoom      = errors.New("Redis is over maxmemory") //nolint:staticcheck // a name
)

// Waiter is a wait as its mailbox has it.
type Waiter struct {
	Job string `json:"job"`
	At  string `json:"at"` // the key of the job's record.SignalWait
	ID  string `json:"-"`
	// Aside says that a signal is set aside for it.
	Aside bool `json:"-"`

	box   mailbox
	token string
}

// mailbox is where all signals of one key are.
type mailbox struct{ prefix, digest string }

func (s *Store) mailbox(key string) mailbox { return mailbox{s.prefix(key), wire.IDToken(key)} }

func (m mailbox) hash() string { return m.prefix + "mail:" + m.digest }

func (s *Store) mail(ctx context.Context, m mailbox, verb string, moreKeys []string, args ...any) ([]string, error) {
	keys := append([]string{m.hash(), m.hash() + ":lines", m.prefix + "mail:unread", m.prefix + "mail:waits"}, moreKeys...)
	result, err := s.write(ctx, mailScript, keys, append([]any{verb, m.digest}, args...)...)
	if err != nil {
		return nil, err
	}
	return result.StringSlice()
}

// waiter reads the wait with which a reply ends, or returns nil.
func (m mailbox) waiter(reply []string) *Waiter {
	if len(reply) < 4 {
		return nil
	}
	w := &Waiter{ID: reply[1], Aside: reply[0] != "waiting", box: m, token: reply[2]}
	_ = json.Unmarshal([]byte(reply[3]), w) // a damaged one leads to no job, and so is forgotten
	return w
}

// PutSignal stores a signal, once. It returns the wait for which that is now set aside, or nil.
func (s *Store) PutSignal(ctx context.Context, signal graph.Signal, l MailLimits) (*Waiter, error) {
	m, text := s.mailbox(signal.Key), []byte(jsonx.Must(signal))
	mark := m.prefix + "mail:id:" + wire.IDToken(signal.Name+"\n"+signal.Key+"\n"+signal.ID)
	reply, err := s.mail(ctx, m, "put", []string{mark}, signal.Name, signal.ID, signal.SentAt.UnixMilli(), text, max(l.Lifetime.Milliseconds(), 1), l.Signals, l.Bytes)
	switch {
	case err != nil:
		return nil, err
	case reply[0] == "duplicate":
		return nil, ErrDuplicate
	case reply[0] == "no_room":
		return nil, ErrNoRoom
	case reply[0] == "full":
		return nil, fmt.Errorf("%w: it has %s signals of %s bytes, and this one %d; the limits are %d signals and %d bytes", ErrMailboxFull, reply[1], reply[2], len(text), l.Signals, l.Bytes)
	}
	return m.waiter(reply), nil
}

// TakeSignal is engine.Mail's Take, for a caller who knows that no signal is on its way if it sets expire.
func (s *Store) TakeSignal(ctx context.Context, job string, w record.SignalWait, expire bool) (signal *graph.Signal, expired bool, err error) {
	reply, err := s.mail(ctx, s.mailbox(w.Key), "take", nil, w.ID, rand.Text(), strings.Join(w.Names, " "), millis(w.Expires), expire, []byte(jsonx.Must(Waiter{Job: job, At: w.At})))
	if err != nil || reply[0] != "signal" {
		return nil, err == nil && reply[0] == "expired", err
	}
	if err := json.Unmarshal([]byte(reply[1]), &signal); err != nil {
		return nil, false, fmt.Errorf("%w: a signal in the mailbox is damaged: %w", ErrScript, err)
	}
	return signal, false, nil
}

// WithdrawWait is engine.Mail's Withdraw. It returns the wait that has the signal which this one did not read, or nil.
func (s *Store) WithdrawWait(ctx context.Context, w record.SignalWait) (*Waiter, error) {
	return s.ForgetWaiter(ctx, &Waiter{ID: w.ID, box: s.mailbox(w.Key)}, w.Signal)
}

// ForgetWaiter is WithdrawWait for one who is not the wait's job. It does nothing if the job has asked for its signal since w was read.
// read is the signal that the job has on record, or nil.
func (s *Store) ForgetWaiter(ctx context.Context, w *Waiter, read *graph.Signal) (*Waiter, error) {
	read = cmp.Or(read, &graph.Signal{})
	reply, err := s.mail(ctx, w.box, "withdraw", nil, w.ID, w.token, read.Name, read.ID)
	return w.box.waiter(reply), err
}

// mailEntry is a member of one of a shard's two indexes.
type mailEntry struct {
	box  mailbox
	name string // a signal's number, or a wait's id
	at   time.Time
}

// mailIndex returns the start of each shard's index, up to a time and a count, which may be -1.
func (s *Store) mailIndex(ctx context.Context, index, upTo string, count int) (entries []mailEntry, err error) {
	pipe := s.client.Pipeline()
	var replies [shards]*redis.ZSliceCmd
	for i, prefix := range s.prefixes {
		replies[i] = pipe.ZRangeByScoreWithScores(ctx, prefix+"mail:"+index, &redis.ZRangeBy{Min: "-inf", Max: upTo, Count: int64(count)})
	}
	err = execute(ctx, pipe)
	for i, reply := range replies {
		for _, z := range reply.Val() {
			digest, name, _ := strings.Cut(fmt.Sprint(z.Member), " ")
			entries = append(entries, mailEntry{mailbox{s.prefixes[i], digest}, name, fromMillis(int64(z.Score))})
		}
	}
	return entries, err
}

// SweepMail drops some of the signals whose lifetime has ended, and gives check some of the waits that are due for a look.
// expired gets each signal, which is zero if it had gone with its key. Both are called from several goroutines. more says that others may be due.
func (s *Store) SweepMail(ctx context.Context, expired func(graph.Signal), check func(*Waiter) error) (more bool, err error) {
	const page = 64
	now, err := s.Now(ctx)
	if err != nil {
		return false, err
	}
	upTo := strconv.FormatInt(now.UnixMilli(), 10)
	signals, errSignals := s.mailIndex(ctx, "unread", upTo, page)
	waits, errWaits := s.mailIndex(ctx, "waits", upTo, page)
	var all errgroup.Group
	all.SetLimit(page)
	for _, e := range signals {
		all.Go(func() error {
			reply, err := s.mail(ctx, e.box, "expire", nil, e.name)
			if err == nil && reply[0] == "expired" {
				var signal graph.Signal
				_ = json.Unmarshal([]byte(reply[len(reply)-1]), &signal) // it only goes into a log
				expired(signal)
			}
			return err
		})
	}
	for _, e := range waits {
		all.Go(func() error {
			reply, err := s.mail(ctx, e.box, "look", nil, e.name)
			if w := e.box.waiter(reply); w != nil {
				return check(w)
			}
			return err
		})
	}
	return len(signals) >= page || len(waits) >= page, cmp.Or(all.Wait(), errSignals, errWaits)
}

// Unread is a signal that no job has on record.
type Unread struct {
	graph.Signal
	// ExpiresAt is zero while the signal is in the stream, since its lifetime begins in its mailbox.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// UnreadSignals yields those in the mailboxes, the first to expire first. key, unless empty, picks those of one key.
func (s *Store) UnreadSignals(ctx context.Context, key string) iter.Seq2[Unread, error] {
	return func(yield func(Unread, error) bool) {
		// One reading, since pages by rank would pass over signals while others are taken.
		entries, err := s.mailIndex(ctx, "unread", "+inf", -1)
		if only := s.mailbox(key); key != "" {
			entries = slices.DeleteFunc(entries, func(e mailEntry) bool { return e.box != only })
		}
		slices.SortStableFunc(entries, func(a, b mailEntry) int { return a.at.Compare(b.at) })
		for page := range slices.Chunk(entries, 32) {
			pipe, texts := s.client.Pipeline(), make([]*redis.StringCmd, len(page))
			for i, e := range page {
				texts[i] = pipe.HGet(ctx, e.box.hash(), "s:"+e.name)
			}
			if err = cmp.Or(err, execute(ctx, pipe)); err != nil {
				break
			}
			for i, text := range texts {
				// One that is not there has been read meanwhile.
				if u := (Unread{ExpiresAt: page[i].at}); json.Unmarshal([]byte(text.Val()), &u.Signal) == nil && !yield(u, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Unread{}, err)
		}
	}
}
