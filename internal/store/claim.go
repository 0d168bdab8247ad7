package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Delivery is a message that a worker wants to act on.
type Delivery struct {
	// Its Version, unless the producer pinned one, is the highest that this worker has, or 0. A job keeps the first it gets.
	wire.Envelope
	// These three are for Meta, as are the envelope's labels.
	Subgraphs map[string]int
	Secret    []string
	Retention time.Duration
	// Sequence is 0 if the worker has no message, and found the job with Due. Such a claim creates no job.
	Sequence   uint64
	Stored     time.Time // when JetStream accepted it
	AckSubject string    // its ack subject
	Lease      time.Duration
	// StaleFrom, if set, is the time from which the message may not create the job.
	StaleFrom time.Time
	// TakeOver allows taking a lease that has run out.
	TakeOver bool
	// Again is set if JetStream has delivered the message before.
	Again bool
	// Admission, if set, admits the job in place of running it. OnlyAdmit takes no lease, whatever the job's state.
	Admission  *graph.Admission
	OnlyAdmit  bool
	turn       string // the stamp of the ticket by which the job is claimed
	passedOver bool   // it is claimed only to be skipped, which waits for no delay
}

// noLease is what the scripts are given for a lease's length when they are to take none.
const noLease = -time.Millisecond

func (d *Delivery) carrier() string {
	if d.Admission != nil {
		return ""
	}
	return d.AckSubject
}

// likelyNew reports whether the job is small, may run now if it is new, and most likely is.
func (d *Delivery) likelyNew() bool {
	return d.NotBefore.IsZero() && d.StaleFrom.IsZero() && !d.Wake && !d.Again && !d.TakeOver && len(d.Input) <= mostPackedInput
}

// Verdict is what a delivery means.
type Verdict string

// The verdicts.
const (
	Claimed   Verdict = "claimed"   // run the job: Lease and Job are set
	Admitted  Verdict = "admitted"  // only a ticket runs the job; Job has its own fields
	Later     Verdict = "later"     // the job's own message, early or while it runs: Nak it for Wait
	Expired   Verdict = "expired"   // its lease has run out: claim it again with TakeOver
	Duplicate Verdict = "duplicate" // another message stands for the job: ack
	Parked    Verdict = "parked"    // the job is dead or paused, and needs no message: ack
	Finished  Verdict = "finished"  // ack; Job has its heading, if that is readable
	Stale     Verdict = "stale"     // a wake-up that outlived its job's retention: ack
	Conflict  Verdict = "conflict"  // the id belongs to the graph in Job.Graph
	Full      Verdict = "full"      // Redis has no room for a new job: put it back
	Newer     Verdict = "newer"     // a later release stored the job: put it back
)

// Claim is the answer to a delivery.
type Claim struct {
	Verdict Verdict
	Job     *Job
	Lease   *Lease
	Wait    time.Duration
	// Created says that Redis did not hold the job before.
	Created bool
	// Begun says that an admitted job has run before.
	Begun bool
	// Size is set for a large job. Job then lacks its input and records, until Lease.Read has them.
	Size int
}

// largeJob is the most bytes that a claim returns, and largeInput the most whose digest is not stored.
const (
	largeJob   = 64 << 10
	largeInput = 2 << 10
)

// Claim creates the job if it is new, and takes its lease if it should run.
func (s *Store) Claim(ctx context.Context, d Delivery) (Claim, error) {
	meta := Meta{Enqueued: d.Stored.UTC(), NotBefore: d.NotBefore, Deadline: d.Deadline, Trace: d.Trace, Subgraphs: d.Subgraphs, Secret: d.Secret}
	meta.Labels, meta.Kept, meta.Parent = d.Labels, d.Retention, d.Parent
	meta.Priority, meta.Firing = d.Priority, d.Firing
	if len(d.Input) > largeInput && !d.Again && !d.Wake {
		meta.Digest = jsonx.InputDigest(d.ID, d.Input)
	}
	lease := s.newLease(d.ID, d.Queue, d.Lease)
	lease.enqueued = meta.Enqueued
	if d.likelyNew() {
		if c, err := s.create(ctx, lease, &d, &meta); err != nil || c.Verdict != "" {
			return c, err
		}
	}
	return s.claim(ctx, lease, &d, &meta)
}

// created is the claim of a job that was new.
func (d *Delivery) created(lease *Lease, meta *Meta) Claim {
	return Claim{Verdict: Claimed, Created: true, Lease: lease, Job: &Job{
		ID: d.ID, Graph: d.Graph, Queue: d.Queue, Status: jobs.Running, Format: record.Newest, Meta: *meta,
		Version: d.Version, Input: d.Input, Records: record.Records{}, Leased: true, AckSubject: d.AckSubject,
	}}
}

// create stores a new job packed. Its verdict is empty if the job is not new.
func (s *Store) create(ctx context.Context, lease *Lease, d *Delivery, meta *Meta) (Claim, error) {
	entry, place, stamp := firstEntry(d, meta), PlaceOf(d.ID, d.Stored), ""
	g, m := group{script: createScript, prefix: lease.prefix, queue: d.Queue, span: d.Lease}, &lease.member
	m.keys, m.size = lease.keys[:], len(entry)
	m.args = append(m.room[:0], &lease.id, &lease.token, entry, place.At, d.ReplyTo, labelEntries(place, d.Labels))
	if d.Admission != nil {
		stamp, g.span = stampOf(d.Stored), noLease
		m.args[1] = stamp + string(encodeAdmission(d.Admission))
	}
	now, err := runGrouped[int64](ctx, s, g, m)
	if now == 0 {
		return Claim{}, unlessScript(err)
	}
	c := d.created(lease, meta)
	if j := c.Job; d.Admission != nil {
		j.Status, j.Leased, j.AckSubject, j.Admission, j.stamp, j.Sequence = jobs.Waiting, false, "", d.Admission, stamp, d.Sequence
		return Claim{Verdict: Admitted, Created: true, Job: j}, nil
	}
	lease.setClock(now)
	lease.packed.Store(true)
	c.Job.Digest = c.Job.InputDigest() // at the job's end, the stack is so deep that it would have to grow for this
	return c, nil
}

// unlessScript drops the error of a group's script, which another job of the group may have caused.
func unlessScript(err error) error {
	if errors.Is(err, ErrScript) {
		return nil
	}
	return err
}

// verdictOfMissing is empty unless the error is that of a job which cannot be read.
func verdictOfMissing(err error) Verdict {
	if errors.Is(err, jobs.ErrUnknown) {
		return Stale
	} else if errors.Is(err, ErrNewer) {
		return Newer
	}
	return ""
}

func (s *Store) claim(ctx context.Context, lease *Lease, d *Delivery, meta *Meta) (Claim, error) {
	place, length := PlaceOf(d.ID, d.Stored), d.Lease
	if d.OnlyAdmit {
		length = noLease
	}
	keys := withIndexes(lease.prefix, d.Queue, lease.keys[0], lease.keys[1], lease.prefix+"index::ending")
	keys = append(keys, shelf{prefix: lease.prefix, queue: d.Queue}.forSearches()...)
	result, err := s.write(ctx, claimScript, keys, d.ID, lease.token, length.Milliseconds(), d.Graph, d.Queue,
		d.Sequence, d.AckSubject, d.Version, meta.appendTo(nil), d.Input, millis(d.NotBefore), millis(d.StaleFrom), d.ReplyTo, d.TakeOver,
		place.At, labelEntries(place, d.Labels), encodeAdmission(d.Admission), d.turn, d.passedOver)
	if err != nil {
		return Claim{}, err
	}
	reply, _ := result.Val().([]any)
	if len(reply) < 2 {
		return Claim{}, fmt.Errorf("redis: unexpected reply to a claim: %v", result.Val())
	}
	reply = append(reply, nil, nil)
	verdict, _ := reply[0].(string)
	now, _ := reply[1].(int64)
	lease.setClock(now)

	if verdict == "new" {
		return d.created(lease, meta), nil
	}
	c := Claim{Verdict: Verdict(verdict)}
	switch detail := reply[2].(type) {
	case int64:
		c.Wait = time.Duration(min(detail-now, maxWait.Milliseconds())) * time.Millisecond
	case []any:
		size, _ := reply[3].(int64)
		if c.Verdict == Admitted {
			c.Begun = size == 1
			if c.Job, err = parseJob(d.ID, detail); err == nil {
				c.Job.Input = d.Input // for its size
			}
			break
		}
		c.Lease, c.Size = lease, int(size)
		if c.Job, err = parseJob(d.ID, detail); err == nil && size == 0 {
			lease.adopt(c.Job)
		}
	case string:
		if c.Verdict == Conflict {
			c.Job = &Job{ID: d.ID, Graph: detail}
			break
		}
		// A finished job never runs again, whether or not its record can be read.
		if heading, found := headingOf(detail); found {
			detail = heading + "}"
		}
		if c.Job, err = parseFinal(d.ID, detail); errors.Is(err, ErrNewer) {
			c.Verdict = Newer
		} else if err == nil && c.Job.Graph != d.Graph && c.Job.Graph != "" {
			c.Verdict = Conflict
		}
		err = nil
	}
	return c, err
}

// adopt checks the job that a lease is for.
func (l *Lease) adopt(j *Job) {
	if j.Input == nil || j.Enqueued.IsZero() {
		j.Records.MarkDamaged()
	} else {
		l.enqueued = j.Enqueued
	}
}

// maxWait keeps a far-off time from overflowing a Duration. The message then just comes back once more.
const maxWait = 365 * 24 * time.Hour
