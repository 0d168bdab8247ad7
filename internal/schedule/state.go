package schedule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// format is that of a stored State.
const format = 2

// What a schedule keeps, at most.
const (
	// MostRuns bounds those that are unfinished, and those that wait. Further times stay due until there is room.
	MostRuns  = 1000
	keptRuns  = 20
	keptSkips = 100
)

// Why a time was skipped.
const (
	Overlapped = "overlap"
	Missed     = "missed"
	Paused     = "paused"
	Removed    = "removed"
	Changed    = "changed"
)

// What starts a run, other than its time coming.
const (
	ByCatchUp  = "catch_up"
	ByBackfill = "backfill"
	ByOperator = "run"
)

// The ends of a run that a schedule tells apart. Its others are jobs' statuses too.
const (
	succeeded = "succeeded"
	dead      = "dead"
	undone    = "undone"
	// Unknown is the end of a run whose job had expired, or whose message was lost, when the schedule looked.
	Unknown = "unknown"
)

// Run is one time, and its job.
type Run struct {
	At    time.Time `json:"at"`
	Cause string    `json:"cause,omitempty"`
	// Number tells a run that an operator has asked for from the time's own.
	Number int `json:"number,omitempty"`

	Started time.Time `json:"started,omitzero"`
	// Sequence is that of its message, once that is known to be stored.
	Sequence uint64    `json:"sequence,omitempty"`
	Status   string    `json:"status,omitempty"` // once it has ended
	Ended    time.Time `json:"ended,omitzero"`
}

// Skip is some times in a row that got no run.
type Skip struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Count  int64     `json:"count"`
	Reason string    `json:"reason"`
	// Job is the unfinished run that they overlapped.
	Job string `json:"job,omitempty"`
}

// State is a schedule as it is stored. Every change is decided on it alone, and stored by a compare-and-set.
// A run is stored as open before its message is sent, so no two processes can decide one time differently.
type State struct {
	Format int `json:"format"`
	Spec
	// Secret has the fields of the input that the declaring graph hides.
	Secret   []string  `json:"secret,omitempty"`
	Created  time.Time `json:"created"`
	PausedBy string    `json:"paused_by,omitempty"`
	Removed  bool      `json:"removed,omitempty"`

	// Through is the time up to which each has been skipped or given a run.
	Through time.Time `json:"through"`
	Waiting []Run     `json:"waiting,omitempty"`
	Open    []Run     `json:"open,omitempty"`
	Ended   []Run     `json:"ended,omitempty"` // the latest last
	Skips   []Skip    `json:"skips,omitempty"` // likewise
	Fired   []span    `json:"fired,omitempty"`
	Eras    []era     `json:"eras,omitempty"`
	Numbers int       `json:"numbers,omitempty"`
	// Looked is when the open runs' jobs were last read.
	Looked time.Time `json:"looked,omitzero"`

	LastSuccess time.Time `json:"last_success,omitzero"`
	// Owed is since when a time has come and no run has succeeded. Failed says that the last run to end did so badly.
	Owed   time.Time `json:"owed,omitzero"`
	Failed bool      `json:"failed,omitempty"`

	times Times
}

// New returns a schedule whose first time is after now.
func New(spec Spec, now time.Time) (*State, error) {
	times, err := spec.Times()
	return &State{Format: format, Spec: spec, Created: now, Through: now, times: times}, err
}

// ErrNewer means that a later release stored the schedule.
var ErrNewer = errors.New("the schedule is stored in a newer format; upgrade this program")

// Parse reads what Encode wrote.
func Parse(stored string) (s *State, err error) {
	s = &State{}
	if err = json.Unmarshal([]byte(stored), s); s.Format > format {
		return nil, ErrNewer
	} else if err == nil {
		s.times, err = s.Times()
	}
	if err != nil {
		return nil, fmt.Errorf("the stored schedule cannot be read: %w", err)
	}
	return s, nil
}

// Encode returns the stored form.
func (s *State) Encode() []byte { return jsonx.Must(s) }

// ID is that of a run's job. The same time gives the same id, whoever fires it.
func (s *State) ID(r Run) string {
	id := s.Name + "@" + r.At.UTC().Format(time.RFC3339)
	if r.Number > 0 {
		id += "+" + strconv.Itoa(r.Number)
	}
	return id
}

// Stopped returns why the schedule's times get no runs, or "".
func (s *State) Stopped() string {
	if s.Removed {
		return Removed
	} else if s.PausedBy != "" {
		return Paused
	}
	return ""
}

// Upcoming returns a number of times after now.
func (s *State) Upcoming(now time.Time, n int) []time.Time { return s.times.List(now, n) }

// Replace gives the schedule another spec, and keeps its pause and its history.
func (s *State) Replace(spec Spec, now time.Time) error {
	times, err := spec.Times()
	if err != nil {
		return err
	}
	if !s.sameTimes(spec) {
		s.Advance(now)
		s.skipUpTo(now, Changed) // whose jitter had not passed
		s.Through = later(s.Through, now)
		s.endEra()
	}
	s.Spec, s.times = spec, times
	return nil
}

// SetPause pauses the schedule in someone's name, or resumes it for "". The times in between are skipped,
// and those that were due before it wait for its end.
func (s *State) SetPause(by string, now time.Time) {
	if by != "" && s.HasDue(now) {
		s.decide(now)
	}
	s.Settle(now)
	if by == "" && s.PausedBy != "" {
		s.Owed = time.Time{}
	}
	if by == "" || s.PausedBy == "" {
		s.PausedBy = by
	}
}

// SetRemoved says whether the graph that declared the schedule no longer does.
func (s *State) SetRemoved(removed bool, now time.Time) {
	if s.Settle(now); removed == s.Removed {
		return
	}
	s.Removed, s.Owed = removed, time.Time{}
	s.Waiting = slices.DeleteFunc(s.Waiting, func(r Run) bool {
		if !r.asked() {
			s.skip(Skip{From: r.At, To: r.At, Count: 1, Reason: Removed})
		}
		return !r.asked()
	})
}

// Settle records the times that a stopped schedule has passed. They cost nothing until someone asks.
func (s *State) Settle(now time.Time) {
	if why := s.Stopped(); why != "" {
		s.skipUpTo(s.lastDue(now), why)
	}
}

func (s *State) skipUpTo(upTo time.Time, reason string) {
	if first, last, count := s.times.between(s.Through, upTo); count > 0 {
		s.skip(Skip{From: first, To: last, Count: count, Reason: reason})
		s.Through = last
	}
}

func (s *State) skip(k Skip) {
	if n := len(s.Skips) - 1; n >= 0 && s.Skips[n].Reason == k.Reason && s.Skips[n].Job == k.Job && s.times.Next(s.Skips[n].To).Equal(k.From) {
		s.Skips[n].To, s.Skips[n].Count = k.To, s.Skips[n].Count+k.Count
		return
	}
	s.Skips = keepLast(append(s.Skips, k), keptSkips)
}

func keepLast[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// asked reports whether an operator has asked for the run, which no pause then holds.
func (r Run) asked() bool { return r.Cause == ByOperator || r.Cause == ByBackfill }

// RunNow adds a run for this moment. It waits for an unfinished one, unless overlaps are allowed.
func (s *State) RunNow(now time.Time) (Run, error) {
	if len(s.Waiting) >= MostRuns {
		return Run{}, fmt.Errorf("it has %d runs waiting, which is the limit", len(s.Waiting))
	}
	s.Numbers++
	r := Run{At: now.Truncate(time.Second).In(s.times.zone), Cause: ByOperator, Number: s.Numbers}
	s.Waiting = append(s.Waiting, r)
	return r, nil
}

// Backfill adds a run for each past time from one to another, both included. It passes over those that have
// had a run, and returns their number too. With again, they get another, under a new id.
func (s *State) Backfill(from, to time.Time, again bool, now time.Time) (added []Run, fired int, _ error) {
	s.Advance(now)
	s.Settle(now)
	hasFired := s.firedBefore()
	// A later time is still to be decided, and would then fire twice.
	for at, seen := s.times.Next(from.Add(-time.Nanosecond)), 0; !at.After(to) && !at.After(s.Through); at = s.times.Next(at) {
		r := Run{At: at, Cause: ByBackfill}
		switch had := hasFired(at); {
		case seen == 100*MostRuns, len(added)+len(s.Waiting) >= MostRuns && (again || !had):
			return nil, 0, fmt.Errorf("with these, over %d runs would wait, or over %d times be looked at; end the backfill before %s, and give the rest later",
				MostRuns, 100*MostRuns, at.Format(time.RFC3339))
		case had && !again:
			fired++
		case had:
			r.Number = s.Numbers + 1
			fallthrough
		default:
			added = append(added, r)
		}
		seen++
	}
	if s.Waiting = append(s.Waiting, added...); again {
		s.Numbers++
	}
	return added, fired, nil
}

// Sent notes the sequence of an open run's message.
func (s *State) Sent(id string, sequence uint64) {
	if i := s.find(s.Open, id); i >= 0 {
		s.Open[i].Sequence = cmp.Or(s.Open[i].Sequence, sequence)
	}
}

func (s *State) find(runs []Run, id string) int {
	return slices.IndexFunc(runs, func(r Run) bool { return s.ID(r) == id })
}

// End notes how a run has ended. One that was dead may end again, after a replay.
func (s *State) End(id, status string, now time.Time) {
	var r Run
	if i := s.find(s.Open, id); i >= 0 {
		r, s.Open = s.Open[i], slices.Delete(slices.Clone(s.Open), i, i+1)
	} else if i := s.find(s.Ended, id); i >= 0 && s.Ended[i].Status != status && status != Unknown {
		r, s.Ended = s.Ended[i], slices.Delete(slices.Clone(s.Ended), i, i+1)
	} else {
		return
	}
	r.Status, r.Ended = status, now
	s.Ended = keepLast(append(s.Ended, r), keptRuns)
	switch status {
	case succeeded:
		if s.LastSuccess, s.Failed, s.Owed = now, false, (time.Time{}); len(s.Open)+len(s.Waiting) > 0 {
			s.Owed = now
		}
	case dead, undone:
		s.Failed = true
	}
}
