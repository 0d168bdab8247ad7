package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// A job whose graph has an order or a tenant is admitted: stored in Redis before it has a slot, and its message acked.
// From then on no message runs it. A ticket does, when its line and its tenant's share allow; see lines.go.

// stampDigits is the width of a job's time of enqueuing, in microseconds, with which its admission and its ticket begin.
// The time tells the job from an earlier one with its id.
const stampDigits = 16

func stampOf(enqueued time.Time) string {
	digits := strconv.FormatInt(max(enqueued.UnixMicro(), 0), 10)
	return strings.Repeat("0", max(stampDigits-len(digits), 0)) + digits
}

// encodeAdmission returns the job's field of that name. The claim puts the stamp before it.
func encodeAdmission(a *graph.Admission) []byte {
	if a == nil {
		return nil
	}
	return jsonx.Begin(make([]byte, 0, 96)).Text("line", a.Line).Text("key", a.Key).Text("tenant", a.Tenant).Text("busy", string(a.Busy)).
		Int("debounce", int64(a.Debounce)).Int("at_most", int64(a.AtMost)).Flag("continues", a.Continues).End()
}

func (j *Job) readAdmission(field string) error {
	j.Admission, j.stamp = &graph.Admission{}, field[:min(len(field), stampDigits)]
	a, text := j.Admission, field[len(j.stamp):]
	if !gjson.Valid(text) {
		return errUnexpected
	}
	for key, value := range gjson.Parse(text).ForEach { // encoding/json would take a twentieth of an admitted job's time
		switch key.Str {
		case "line":
			a.Line = value.Str
		case "key":
			a.Key = value.Str
		case "tenant":
			a.Tenant = value.Str
		case "busy":
			a.Busy = graph.Busy(value.Str)
		case "debounce":
			a.Debounce = time.Duration(value.Int())
		case "at_most":
			a.AtMost = time.Duration(value.Int())
		case "continues":
			a.Continues = value.Bool()
		}
	}
	return nil
}

// Lane is where the job's messages and tickets go.
func (j *Job) Lane() wire.Lane { return wire.LaneOf(j.Queue, j.Priority) }

// ticket names an admitted job in the lines.
func (j *Job) ticket() string { return j.stamp + j.ID }

// ticketBytes is about what an admitted job takes in Redis, beside its input.
const ticketBytes = 1 << 10

func (j *Job) size() string { return strconv.Itoa(len(j.Input) + ticketBytes) }

// none stands for no line or no tenant in lua/lines.lua. An escaped tenant never begins with it.
const none = "-"

// application is what lua/lines.lua makes a ticket from. front puts the job before those that have not begun.
func (j *Job) application(front bool) string {
	a := j.Admission
	busy, tenant := cmp.Or(string(a.Busy), string(graph.Queue)), none
	if front {
		busy = "front"
	}
	if a.Tenant != "" {
		tenant = "=" + url.PathEscape(a.Tenant)
	}
	return strings.Join([]string{
		busy, strconv.FormatInt(roundUp(a.Debounce), 10), strconv.FormatInt(roundUp(a.AtMost), 10), j.size(),
		string(j.Lane()), tenant, cmp.Or(a.Line, none), j.ticket(),
	}, " ")
}

func shownTenant(stored string) string {
	tenant, _ := url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(stored, none), "=")) // only application writes it
	return label.Show(tenant)
}

// roundUp gives milliseconds.
func roundUp(d time.Duration) int64 { return (max(d, 0) + time.Millisecond - 1).Milliseconds() }

// ClaimTurn takes the lease of a ticket's job, if that should run. Its verdict is Claimed, Later, Expired, Parked, Newer,
// or for a job that has gone Finished or Stale. versionOf gives Delivery's Version for a job that has none yet.
func (s *Store) ClaimTurn(ctx context.Context, t *Ticket, length time.Duration, takeOver bool, versionOf func(graph string) int) (Claim, error) {
	lease := s.newLease(t.ID, t.Lane.Queue(), length)
	if !takeOver {
		if c, err := s.begin(ctx, t, lease); err != nil || c.Verdict != "" {
			return c, err
		}
	}
	j, err := s.PeekInput(ctx, t.ID)
	switch verdict := verdictOfMissing(err); {
	case verdict != "":
		return Claim{Verdict: verdict}, nil
	case err != nil:
		return Claim{}, err
	case j.Final != nil:
		return Claim{Verdict: Finished, Job: j}, nil
	}
	c, err := s.claim(ctx, lease, &Delivery{
		Envelope: wire.Envelope{ID: j.ID, Queue: lease.queue, Graph: cmp.Or(j.Graph, "_invalid"), Version: cmp.Or(j.Version, versionOf(j.Graph)), Input: j.Input},
		Stored:   j.Enqueued, Lease: length, TakeOver: takeOver, turn: t.stamp, passedOver: t.For != nil,
	}, &j.Meta)
	if c.Job == nil {
		c.Job = j
	}
	return c, err
}

// begin claims a job that is still as create.lua admitted it. Its verdict is empty for any other.
func (s *Store) begin(ctx context.Context, t *Ticket, lease *Lease) (Claim, error) {
	m := &lease.member
	m.keys, m.args = lease.keys[:1], append(m.room[:0], &lease.id, &lease.token, t.stamp)
	reply, err := runGrouped[string](ctx, s, group{script: beginScript, prefix: lease.prefix, queue: lease.queue, span: lease.length}, m)
	parts := strings.SplitN(reply, "\n", 8) // now, the admission, and the first entry
	if len(parts) < 8 {
		return Claim{}, unlessScript(err)
	}
	now, _ := strconv.ParseInt(parts[0], 10, 64)
	j := &Job{ID: t.ID, Graph: parts[2], Queue: lease.queue, Status: jobs.Running, Format: record.Newest, Input: []byte(parts[7]), Records: record.Records{}, Leased: true}
	j.Version, _ = strconv.Atoi(parts[5])
	if err := cmp.Or(j.readAdmission(parts[1]), json.Unmarshal([]byte(parts[6]), &j.Meta)); err != nil {
		j.Records.MarkDamaged()
	}
	lease.setClock(now)
	lease.adopt(j)
	lease.packed.Store(true)
	j.Digest = j.InputDigest() // as in create
	return Claim{Verdict: Claimed, Job: j, Lease: lease}, nil
}

// Skipped returns what is kept of a job that was passed over for another.
func (j *Job) Skipped(other string, now time.Time) *Final {
	f := j.final(jobs.Skipped, nil, now)
	f.SkippedFor = other
	return f
}

func sequenceText(sequence uint64) string { return fmt.Sprintf("%016x", sequence) }

// Parked reports whether a job that is waiting does so for a signal, as far as its own fields tell.
// An admitted job has no message in any wait, so only one with no expiry is known.
func (j *Job) Parked() bool {
	return j.AckSubject == "" && j.MissingSince.IsZero() && (j.Admission == nil || j.Due.IsZero() && j.Sequence == 0)
}

// StandsFor reports whether a later job of its line may be skipped for this one. A job that has been given up does
// nobody's work, even if it was closed after the later one came. It needs the records of its ending and its undoing.
func (j *Job) StandsFor(later *Job) bool {
	switch ends := cmp.Or(j.Undoing(), j.Status); {
	case ends == jobs.Cancelled, ends == jobs.Discarded, ends == jobs.Undone:
		return false
	case j.Final != nil:
		return j.Final.EndedAt.After(later.Enqueued)
	}
	return j.Status != jobs.Dead || j.BlocksLine()
}

// BlocksLine reports whether the job keeps its line while it is dead.
func (j *Job) BlocksLine() bool {
	return j.Admission != nil && j.Admission.Line != "" && !j.Admission.Continues
}
