package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// ErrLost means that another worker has the job, or that Redis has lost writes to it.
// Whoever gets it must neither ack nor Nak.
var ErrLost = errors.New("the lease was lost")

// Lease is the right to run one job. It is the job's engine.Store. Every write
// checks its token, and fails with ErrLost or record.ErrCancelled.
type Lease struct {
	store     *Store
	id, token string
	queue     string
	prefix    string
	keys      [2]string
	length    time.Duration
	enqueued  time.Time // the job's, for its labels
	// commits numbers the commits sent. confirmed is the last that Redis acknowledged.
	commits, confirmed atomic.Int64
	ended              atomic.Bool // by Release or Finish
	packing

	// All local times are measured from asked, before the claim was sent, so they
	// err towards an earlier end of the lease and ignore the wall clock.
	asked     time.Time
	heldUntil atomic.Int64
	redisZero time.Time // Redis's clock at asked, at the earliest
}

func (s *Store) newLease(id, queue string, length time.Duration) *Lease {
	l := &Lease{store: s, id: id, token: rand.Text(), queue: queue, prefix: s.prefix(id), length: length, asked: time.Now()}
	l.keys = keysIn(l.prefix, id)
	l.heldUntil.Store(int64(length))
	return l
}

func (l *Lease) setClock(redisNow int64) {
	l.redisZero = fromMillis(redisNow).Add(-time.Since(l.asked))
}

// Now is the time on Redis's clock, so that workers agree whatever their own clocks say.
func (l *Lease) Now() time.Time { return l.redisZero.Add(time.Since(l.asked)) }

func fence(verdict string) error {
	switch verdict {
	case "lost":
		return ErrLost
	case "cancelled":
		return record.ErrCancelled
	}
	return nil
}

// Commit implements engine.Store.
func (l *Lease) Commit(ctx context.Context, b record.Batch) error {
	if err := l.indexLabels(ctx, b); err != nil {
		return err
	}
	if stored, err := l.pack(ctx, b, nil); stored || err != nil {
		return err
	}
	return l.commit(ctx, b)
}

func (l *Lease) commit(ctx context.Context, b record.Batch, fields ...any) error {
	l.packed.Store(false)
	n := l.commits.Add(1)
	args := append(make([]any, 0, 7+len(b.Delete)+2*len(b.Put)+len(fields)), nil, l.token, b.Progress, l.confirmed.Load())
	args = append(append(appendBatch(args, b), fields...), "commit", n)
	args[0] = len(args) - 1
	verdict, err := runGrouped[string](ctx, l.store, group{script: commitScript, prefix: l.prefix, large: l.ifLarge(args)}, &member{keys: l.keys[:1], args: args, size: payload(args)})
	if err != nil {
		return err
	}
	if verdict == "ok" {
		l.confirm(n)
	}
	return fence(verdict)
}

// confirm never goes back: an effect's outcome and a commit may be confirmed in either order.
func (l *Lease) confirm(n int64) {
	for last := l.confirmed.Load(); last < n && !l.confirmed.CompareAndSwap(last, n); {
		last = l.confirmed.Load()
	}
}

func (l *Lease) ifLarge(args []any) *Lease {
	if payload(args) > smallWrite {
		return l
	}
	return nil
}

func (l *Lease) lapsed() bool { return time.Since(l.asked) >= time.Duration(l.heldUntil.Load()) }

// MarkAlone records that the job has its worker to itself, so a crash now is its own.
func (l *Lease) MarkAlone(ctx context.Context) error {
	return l.commit(ctx, record.Batch{}, "alone", l.token)
}

// CheckLease implements engine.Store. It costs a round trip only if renewals have fallen behind.
func (l *Lease) CheckLease(ctx context.Context) error {
	for l.lapsed() {
		c := renewal([]*Lease{l})
		sent := time.Now()
		result, err := l.store.run(ctx, c.script, c.keys, c.args...)
		if err != nil {
			return err
		}
		verdicts, err := result.StringSlice()
		if err != nil {
			return err
		}
		if err := l.renewed(verdicts[0], sent); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lease) renewed(verdict string, sent time.Time) error {
	if verdict == "ok" {
		l.heldUntil.Store(int64(sent.Sub(l.asked) + l.length))
	}
	return fence(verdict)
}

// renewal is the call that renews leases of one shard, queue and length.
func renewal(leases []*Lease) *call {
	first := leases[0]
	c := &call{script: renewScript, keys: withIndexes(first.prefix, first.queue), args: []any{first.length.Milliseconds()}}
	for _, l := range leases {
		c.keys = append(c.keys, l.keys[0])
		c.args = append(c.args, l.id, l.token)
	}
	return c
}

// Renew extends leases of one length in one round trip of its own, so that
// heartbeats never queue behind commits. It tries once, and reports on each lease.
func (s *Store) Renew(ctx context.Context, leases []*Lease) map[*Lease]error {
	byIndex := map[[2]string][]*Lease{}
	for _, l := range leases {
		index := [2]string{l.prefix, l.queue}
		byIndex[index] = append(byIndex[index], l)
	}
	var chunks [][]*Lease
	var calls []*call
	for _, together := range byIndex {
		for chunk := range slices.Chunk(together, 500) {
			chunks, calls = append(chunks, chunk), append(calls, renewal(chunk))
		}
	}
	sent := time.Now()
	s.casual.exchange(ctx, calls)
	results := make(map[*Lease]error, len(leases))
	for i, chunk := range chunks {
		verdicts, err := calls[i].result.StringSlice()
		for j, l := range chunk {
			if results[l] = cmp.Or(lasting(err), err); err == nil {
				results[l] = l.renewed(verdicts[j], sent)
			}
		}
	}
	return results
}

// ClearCrash tells the job that its lost lease was no crash: this worker is alive.
func (l *Lease) ClearCrash(ctx context.Context) error {
	_, err := l.store.write(ctx, clearCrashScript, l.keys[:1], l.token)
	return err
}

// Release is how a job is left when its lease is given up.
type Release struct {
	Status jobs.Status // Queued, Waiting, Paused or Dead
	Due    time.Time
	// Parked leaves a job that is Waiting with no message. Due may then be zero.
	Parked bool
	Batch  record.Batch
	// Job, if set, has all the records that the run read or wrote, and lets the next run read only those that it needs.
	Job *Job
	// Admitted, if set, has the job's new admission.
	Admitted *Job

	MissingSince time.Time
	Entry        uint64 // of a dead job
	Retention    time.Duration
}

// Release gives the job up. It returns the job's status, which is Queued if an
// answer came in meanwhile, and the subjects that want its record.
func (l *Lease) Release(ctx context.Context, r Release) (jobs.Status, []string, error) {
	move, ok := releases[r.Status]
	if r.Parked {
		move = park
	}
	if !ok {
		return "", nil, fmt.Errorf("no move leaves a released job %s", r.Status)
	} else if err := l.indexLabels(ctx, r.Batch); err != nil {
		return "", nil, err
	}
	args := appendBatch([]any{l.id, l.token, string(move), millis(r.Due), firstSweep.Milliseconds(), l.confirmed.Load()}, r.Batch)
	if !r.MissingSince.IsZero() {
		args = append(args, "missing", millis(r.MissingSince))
	}
	if j := r.Admitted; j != nil {
		args = append(args, "admission", j.stamp+string(encodeAdmission(j.Admission)))
	}
	if r.Job != nil && r.Status != jobs.Dead {
		args = append(args, r.Job.needs(r.Batch)...)
	}
	if r.Status == jobs.Dead {
		args = append(args, "entry", r.Entry, "retention", r.Retention.Milliseconds())
	}
	l.store.memory.written.Add(int64(payload(args)))
	c := call{script: releaseScript, keys: withIndexes(l.prefix, l.queue, l.keys[0]), args: args}
	if r.Status != jobs.Dead {
		c.large = l.ifLarge(args)
	}
	result, err := l.store.do(ctx, true, c)
	if err != nil {
		return "", nil, err
	}
	reply, ok := result.Val().(string)
	if !ok {
		return "", nil, fmt.Errorf("redis: unexpected reply: %v", result.Val())
	}
	status, replies, err := l.end(reply)
	return jobs.Status(status), replies, err
}

// needs returns the fields that list what the job's next run must read. A small job is read whole, and so is one that is being undone.
func (j *Job) needs(last record.Batch) []any {
	const small = 2 << 10
	j.Records.Apply(last)
	size := len(j.Input)
	for _, value := range j.Records {
		size += len(value)
	}
	if !j.Format.SavesSpace() || size <= small && !j.Partial || j.Records.Ends() != "" {
		return nil
	}
	keys, unread := j.Records.Needed()
	if slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, "\n") }) {
		return nil
	}
	slices.Sort(keys)
	return []any{"needs", recordPrefix + strings.Join(keys, "\n"+recordPrefix), "unread", j.Unread + unread}
}

// Finish replaces the job with its final record, which must name the job's queue,
// and starts its retention. It returns the subjects that want the record.
func (l *Lease) Finish(ctx context.Context, final *Final, retention time.Duration) ([]string, error) {
	encoded := append(make([]byte, 0, 384+16*len(final.Nodes)+192*len(final.Effects)+len(final.Input)+len(final.Output)+len(final.History)), l.token...)
	encoded = final.appendTo(append(encoded, ' '))
	m := &member{keys: l.keys[:], size: len(encoded)}
	m.args = append(m.room[:0], &l.id, &l.token, encoded, final.expiringEntries(l.id, retention))
	reply, err := runGrouped[string](ctx, l.store, group{script: finishScript, prefix: l.prefix, queue: final.Queue, span: retention, status: final.Status}, m)
	if err != nil {
		return nil, err
	}
	_, replies, err := l.end(reply)
	return replies, err
}

// end reads the reply to a release or a finish: a verdict, and the subjects that want the record.
func (l *Lease) end(reply string) (string, []string, error) {
	verdict, subjects, _ := strings.Cut(reply, " ")
	l.ended.Store(fence(verdict) == nil)
	return verdict, strings.Fields(subjects), fence(verdict)
}
