package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// An offer and its indexes lie in its job's shard; lua/offer.lua has their forms.
//
//	offer:ID                              hash
//	offers:NAME:ready, offers:NAME:taken  sorted sets of entries, by since when each may be taken, or has been
//	offers:due                            sorted set of all the shard's entries, by when the sweep should look

// A task is a suspect once so many of its takers have died in a row with no progress in between, and ends as a crash at MostLosses.
const (
	SuspectLosses = 2
	MostLosses    = 5
)

// OfferRef leads to an offer.
type OfferRef struct {
	Name, ID, Job string
	// Size is that of its input. At is its score in the index that it was read from. Neither is known to a token.
	Size int
	At   time.Time
}

func (r OfferRef) entry() string {
	return r.Name + " " + r.ID + " " + strconv.Itoa(r.Size) + " " + r.Job
}

func parseEntry(entry string, score float64) OfferRef {
	parts := append(strings.SplitN(entry, " ", 4), "", "", "")
	size, _ := strconv.Atoi(parts[2])
	return OfferRef{Name: parts[0], ID: parts[1], Job: parts[3], Size: size, At: fromMillis(int64(score))}
}

// RefOf returns the way to the offer that an effect of a job names.
func RefOf(job string, e *record.Effect) OfferRef {
	return OfferRef{Name: e.Offer.Name, ID: e.Offer.ID, Job: job}
}

// Door is the transport by which a taker comes.
type Door string

// The doors.
const (
	HTTP Door = "http"
	NATS Door = "nats"
)

// OfferVerdict is what a verb of lua/offer.lua has done, which says which verb gives which.
type OfferVerdict string

// Those that callers tell apart.
const (
	OfferTaken    OfferVerdict = "taken"
	OfferGuarded  OfferVerdict = "guarded"
	OfferEnded    OfferVerdict = "ended"
	OfferMoved    OfferVerdict = "moved"
	OfferStop     OfferVerdict = "stop"
	OfferTimedOut OfferVerdict = "timeout"
	OfferStale    OfferVerdict = "stale"
	OfferReady    OfferVerdict = "ready"
	OfferBegun    OfferVerdict = "begun"
	OfferNoRoom   OfferVerdict = "no_room"
	OfferUnread   OfferVerdict = "unread"
	OfferWaiting  OfferVerdict = "waiting"
	OfferLost     OfferVerdict = "lost"
)

// Offer is as much of an offer as a verb has returned.
type Offer struct {
	OfferRef
	Verdict OfferVerdict
	record.Terms
	record.OfferEnd
	Input json.RawMessage
	// Secret is that of its last take, and Taken is set while that take goes on.
	Secret  string
	Taken   bool
	TakenAt time.Time
	// Held is until when a take is put off, and InLine is that of a graph.Delay.
	Held   time.Time
	InLine bool

	sync bool
	size int
}

func (s *Store) offerCall(ref OfferRef, verb string, args ...any) call {
	prefix := s.prefix(ref.Job)
	keys := []string{offerKey(prefix, ref.ID), prefix + "job:" + ref.Job, readyOffers(prefix, ref.Name), takenOffers(prefix, ref.Name), dueOffers(prefix)}
	return call{script: offerScript, keys: keys, args: append([]any{verb, ref.ID}, args...)}
}

func offerKey(prefix, id string) string      { return prefix + "offer:" + id }
func readyOffers(prefix, name string) string { return prefix + "offers:" + name + ":ready" }
func takenOffers(prefix, name string) string { return prefix + "offers:" + name + ":taken" }
func dueOffers(prefix string) string         { return prefix + "offers:due" }

func (s *Store) offer(ctx context.Context, ref OfferRef, durable bool, c call) (*Offer, error) {
	s.memory.written.Add(int64(payload(c.args)))
	result, err := s.do(ctx, durable, c)
	if err != nil {
		return nil, err
	}
	reply, err := result.StringSlice()
	if err != nil || len(reply) == 0 {
		return nil, fmt.Errorf("redis: %w: %v", errUnexpected, result.Val())
	}
	return parseOffer(ref, reply)
}

// landTime is how long a function's own calls may still land after it has ended, if its task has no time limit.
const landTime = 5 * time.Minute

func parseOffer(ref OfferRef, reply []string) (*Offer, error) {
	o, fields := &Offer{OfferRef: ref, Verdict: OfferVerdict(reply[0])}, map[string]string{}
	for i := 1; i+1 < len(reply); i += 2 {
		fields[reply[i]] = reply[i+1]
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(fields[name], 10, 64) // 0 if it is absent
		return n
	}
	raw := func(name string) json.RawMessage {
		if fields[name] == "" {
			return nil
		}
		return json.RawMessage(fields[name])
	}
	o.Input, o.Secret, o.Taken, o.TakenAt = raw("input"), fields["token"], fields["state"] == "taken", fromMillis(number("taken"))
	o.Held, o.InLine, o.sync, o.size = fromMillis(number("held")), number("in_line") == 1, number("sync") == 1, int(number("size"))
	end := record.OfferEnd{
		Kind: record.EndKind(fields["kind"]), Outcome: raw("outcome"), Takes: int(number("takes")), Lost: int(number("lost")),
		First: fromMillis(number("first")), At: fromMillis(number("ended")), Limit: time.Duration(number("limit")) * time.Millisecond,
		HeardBy: fromMillis(number("ended") + number("lease")), Resume: record.Resume{Progress: raw("progress"), Losses: int(number("losses"))},
	}
	if end.LandsBy = end.At.Add(landTime); end.Limit > 0 {
		left := min(o.TakenAt.Add(end.Limit).Sub(end.At), landTime)
		end.LandsBy = end.At.Add(max(left, end.HeardBy.Sub(end.At)))
	}
	if o.OfferEnd = end; fields["terms"] != "" {
		if err := json.Unmarshal([]byte(fields["terms"]), &o.Terms); err != nil {
			return nil, fmt.Errorf("%w: the offer of task %q is damaged: %w", ErrScript, ref.Name, err)
		}
	}
	return o, nil
}

// PutOffer is engine.Offers's Put. It fails with ErrLost.
func (l *Lease) PutOffer(ctx context.Context, e *record.Effect, terms record.Terms, input json.RawMessage) error {
	s, ref := l.store, RefOf(l.id, e)
	if err := s.listTask(ctx, offeredTasks, ref.Name); err != nil {
		return err
	}
	ref.Size, terms.Lease = len(input), l.length
	var life int64
	if e.Mode == graph.Keyed {
		life = e.Lifetime.Milliseconds()
	}
	resume := cmp.Or(e.Resume, &record.Resume{})
	c := s.offerCall(ref, "put", l.token, "entry", ref.entry(), "field", effectField(e), "terms", []byte(jsonx.Must(terms)), "input", []byte(input),
		"lease", roundUp(terms.Lease), "limit", roundUp(terms.TimeLimit), "wanted", millis(terms.Until), "life", life, "first", millis(e.First),
		"repeats", e.Offer.Repeats, "known", e.Offer.KnownKey, "undoing", e.Offer.Undoing, "gate", cmp.Or(terms.Gate, &record.Gate{}).Name,
		"sync", s.options.SyncLog, "progress", []byte(resume.Progress), "losses", resume.Losses)
	c.large = l.ifLarge(c.args)
	o, err := s.offer(ctx, ref, true, c)
	if err != nil {
		return err
	}
	return fence(string(o.Verdict))
}

func effectField(e *record.Effect) string { return recordPrefix + record.EffectKey(e.ID) }

// LookAtOffer is engine.Offers's Look. It fails with ErrLost if the job's record no longer names the offer.
func (s *Store) LookAtOffer(ctx context.Context, job string, e *record.Effect, recall record.Recall, room func(bytes int)) (*record.OfferEnd, error) {
	ref, most := RefOf(job, e), largeJob
	if room == nil {
		most = math.MaxInt32
	}
	o, err := s.offer(ctx, ref, true, s.offerCall(ref, "look", effectField(e), string(recall), most))
	switch {
	case err != nil, o.Verdict == "open":
		return nil, err
	case o.Verdict == "changed":
		return nil, ErrLost
	case o.Verdict == "missing":
		return &record.OfferEnd{Kind: record.EndLeft, LandsBy: e.First, Resume: *cmp.Or(e.Resume, &record.Resume{})}, nil
	case o.size > most:
		room(o.size)
		return s.LookAtOffer(ctx, job, e, recall, nil)
	}
	return &o.OfferEnd, nil
}

// ReadOffer returns an offer's terms and state, which are zero if it is gone.
func (s *Store) ReadOffer(ctx context.Context, ref OfferRef, progress bool) (*Offer, error) {
	return s.offer(ctx, ref, false, s.offerCall(ref, "read", progress))
}

// TakeOffer gives a ready offer to whoever knows secret. cleared says that the caller has dealt with OfferGuarded.
func (s *Store) TakeOffer(ctx context.Context, ref OfferRef, secret string, door Door, cleared bool) (*Offer, error) {
	o, err := s.offer(ctx, ref, true, s.offerCall(ref, "take", ref.entry(), secret, string(door), cleared))
	if err == nil && o.sync {
		err = s.sync(ctx, s.prefix(ref.Job), noCheck)
	}
	return o, err
}

// HoldOffer keeps a ready offer from being taken for a time.
func (s *Store) HoldOffer(ctx context.Context, ref OfferRef, d graph.Delay) error {
	_, err := s.offer(ctx, ref, false, s.offerCall(ref, "hold", roundUp(d.For), d.InLine))
	return err
}

// BeatOffer renews a take's lease. A nil progress keeps the last.
func (s *Store) BeatOffer(ctx context.Context, ref OfferRef, secret string, door Door, progress json.RawMessage) (*Offer, error) {
	beat := s.offerCall(ref, "beat", secret, string(door), []byte(progress))
	o, err := s.offer(ctx, ref, false, beat)
	if err == nil && o.Verdict == OfferStale { // an old primary says so of any take that the new one has granted
		return s.offer(ctx, ref, true, beat)
	}
	return o, err
}

// Unstarted is the kind of a finish that gives back a take that has had no beat.
const Unstarted record.EndKind = "unstarted"

// FinishOffer ends a take.
func (s *Store) FinishOffer(ctx context.Context, ref OfferRef, secret string, kind record.EndKind, outcome, progress json.RawMessage) (OfferVerdict, error) {
	o, err := s.offer(ctx, ref, true, s.offerCall(ref, "finish", secret, string(kind), []byte(outcome), []byte(progress)))
	if err != nil {
		return "", err
	}
	return o.Verdict, nil
}

// Steady says for how long a process could have had every beat that came by each door.
type Steady struct{ HTTP, NATS time.Duration }

// CheckOffer ends an offer whose time is up, takes it from a taker that has died, or frees it once its job has no more use for it.
func (s *Store) CheckOffer(ctx context.Context, ref OfferRef, steady Steady) (*Offer, error) {
	return s.offer(ctx, ref, false, s.offerCall(ref, "check", ref.entry(), steady.HTTP.Milliseconds(), steady.NATS.Milliseconds()))
}
