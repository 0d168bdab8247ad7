package store

import (
	"context"
	"errors"
	"fmt"
	"time"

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
	if len(d.Input) > largeInput && !d.Again && !d.Wake {
		meta.Digest = jsonx.InputDigest(d.ID, d.Input)
	}
	lease, place := s.newLease(d.ID, d.Queue, d.Lease), PlaceOf(d.ID, d.Stored)
	lease.enqueued = meta.Enqueued
	created := Claim{Verdict: Claimed, Created: true, Lease: lease, Job: &Job{
		ID: d.ID, Graph: d.Graph, Queue: d.Queue, Status: jobs.Running, Format: record.Newest, Meta: meta,
		Version: d.Version, Input: d.Input, Records: record.Records{}, Leased: true, AckSubject: d.AckSubject,
	}}
	if d.likelyNew() {
		entry := firstEntry(&d, &meta)
		m := &lease.member
		m.keys, m.size = lease.keys[:], len(entry)
		m.args = append(m.room[:0], &lease.id, &lease.token, entry, place.At, d.ReplyTo, labelEntries(place, d.Labels))
		now, err := runGrouped[int64](ctx, s, group{script: createScript, prefix: lease.prefix, queue: d.Queue, span: d.Lease}, m)
		if err != nil && !errors.Is(err, ErrScript) { // which another job of the group may have caused
			return Claim{}, err
		} else if now != 0 {
			lease.setClock(now)
			lease.packed.Store(true)
			return created, nil
		}
	}
	keys := withIndexes(lease.prefix, d.Queue, lease.keys[0], lease.keys[1], lease.prefix+"index::ending")
	keys = append(keys, shelf{prefix: lease.prefix, queue: d.Queue}.forSearches()...)
	result, err := s.write(ctx, claimScript, keys, d.ID, lease.token, d.Lease.Milliseconds(), d.Graph, d.Queue,
		d.Sequence, d.AckSubject, d.Version, meta.appendTo(nil), d.Input, millis(d.NotBefore), millis(d.StaleFrom), d.ReplyTo, d.TakeOver,
		place.At, labelEntries(place, d.Labels))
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
		return created, nil
	}
	c := Claim{Verdict: Verdict(verdict)}
	switch detail := reply[2].(type) {
	case int64:
		c.Wait = time.Duration(min(detail-now, maxWait.Milliseconds())) * time.Millisecond
	case []any:
		size, _ := reply[3].(int64)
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
