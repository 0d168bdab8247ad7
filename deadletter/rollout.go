package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"golang.org/x/time/rate"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
)

// rollout is a replay with its guards: the canaries, the rate and the halt.
type rollout struct {
	*change
	plan    ReplayOptions
	limiter *rate.Limiter

	admitted int  // jobs begun, until the canaries have passed
	proven   bool // they have passed, or there are none

	// These are under the change's mutex.
	canaries []canary
	replayed marks

	watching sync.Mutex
	watched  uint64 // the last sequence that was searched for deaths
}

// canary is a replayed job, and the sequence of the entry that it had.
type canary struct {
	id    string
	entry uint64
}

func newRollout(ch *change, o ReplayOptions) *rollout {
	r := &rollout{change: ch, plan: o, limiter: rate.NewLimiter(rate.Inf, 0), proven: o.Canary == 0, watched: ch.selection.Through}
	if o.Rate > 0 {
		// A timer can be a few milliseconds late, and a high rate must make up for that.
		r.limiter = rate.NewLimiter(rate.Limit(o.Rate), 1+int(min(o.Rate/100, atOnce)))
	}
	return r
}

func (r *rollout) run(ctx context.Context) (Summary, error) {
	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	stop := every(tick, func() {
		if err := r.watch(ctx); err != nil {
			halt(err)
		} else if s := r.snapshot(); s.Remaining > 0 && r.plan.tooMany(s) {
			halt(worded{ErrHalted, fmt.Sprintf("%v: %d of %d replayed jobs died again", ErrHalted, s.DiedAgain, s.Done)})
		}
	})
	_, err := r.change.run(ctx, r.replay, r)
	stop()
	if err == nil {
		err = r.watch(context.WithoutCancel(ctx))
	}
	return r.snapshot(), err
}

func (o ReplayOptions) tooMany(s Summary) bool {
	if o.HaltAfter > 0 {
		return s.DiedAgain >= o.HaltAfter
	}
	return s.DiedAgain >= 100 || s.DiedAgain >= 20 && 2*s.DiedAgain > s.Done
}

// admit returns when the next job may begin.
func (r *rollout) admit(ctx context.Context) error {
	if !r.proven && r.admitted >= r.plan.Canary {
		r.running.Wait()
		// A job that was refused proves nothing, so another takes its place.
		if r.admitted = r.snapshot().Done; r.admitted >= r.plan.Canary {
			if err := r.awaitCanaries(ctx); err != nil {
				return err
			}
		}
	}
	r.admitted++
	// Limiter.Wait would fail at once, with an error of its own, when the context has a deadline before the turn.
	if delay := r.limiter.Reserve().Delay(); delay > 0 {
		return clock.Sleep(ctx, delay)
	}
	return nil
}

// conclude waits for the canaries of a selection that has no more jobs than those.
func (r *rollout) conclude(ctx context.Context) error { return r.awaitCanaries(ctx) }

// track notes a job that is about to be woken.
func (r *rollout) track(j *store.Job) {
	r.update(func(s *Summary) {
		r.replayed.add(j.ID, j.Generation)
		if !r.proven {
			r.canaries = append(r.canaries, canary{j.ID, j.Entry})
			s.Canaries++
		}
	})
}

// awaitCanaries returns nil once all have ended or paused, and an error if any died. No job may be under way.
func (r *rollout) awaitCanaries(ctx context.Context) error {
	if r.proven {
		return nil
	}
	died := 0
	for i, c := range r.canaries {
		dead, err := r.await(ctx, c)
		if err != nil {
			return err
		}
		if dead {
			died++
		}
		r.update(func(s *Summary) { s.Canaries = len(r.canaries) - i - 1 })
	}
	if r.proven = died == 0; r.proven {
		return nil
	}
	return cmp.Or(r.watch(ctx), error(worded{ErrHalted, fmt.Sprintf("%v: %d of %d canaries died again", ErrHalted, died, len(r.canaries))}))
}

func (r *rollout) await(ctx context.Context, c canary) (died bool, err error) {
	for {
		j, err := r.handover.Store.Peek(ctx, c.id)
		switch {
		case errors.Is(err, jobs.ErrUnknown):
			return false, nil // it has finished and expired
		case err != nil:
			return false, err
		// Another operator may have discarded or replayed it since it died.
		case j.Status == jobs.Dead, j.Status == jobs.Discarded, j.Final == nil && j.Entry != c.entry:
			return true, nil
		case j.Status.Settled():
			return false, nil
		}
		if err := clock.Sleep(ctx, tick/2); err != nil {
			return false, err
		}
	}
}

// watch counts the entries that the replayed jobs have added to the stream. It
// costs one request while nothing dies, however many jobs are under way.
func (r *rollout) watch(ctx context.Context) error {
	r.watching.Lock()
	defer r.watching.Unlock()
	last, err := r.lastSequence(ctx)
	if err != nil {
		return err
	}
	for l, err := range r.scan(ctx, Selection{Through: last}, r.watched) {
		if err != nil {
			return err
		}
		r.watched = l.sequence
		var keep bool
		r.update(func(s *Summary) {
			if r.replayed.has(l.ID, l.Generation) {
				s.DiedAgain++
				keep = len(s.Deaths) < keptDeaths
			}
		})
		if keep {
			e, err := r.brief(ctx, l)
			if err != nil {
				return err
			}
			r.update(func(s *Summary) { s.Deaths = append(s.Deaths, e) })
		}
	}
	r.watched = last
	return nil
}

// marks is a set of replays in 2 MiB, however many there are. It forgets none. After
// 100,000 it mistakes one in 170 of other operators' replays for its own, which
// errs towards a halt.
type marks struct {
	seed maphash.Seed
	bits []uint64
}

const markWords = 1 << 18

func (m *marks) place(id string, generation int) (word int, bit uint64) {
	type replay struct {
		id         string
		generation int
	}
	hash := maphash.Comparable(m.seed, replay{id, generation})
	return int(hash / 64 % markWords), 1 << (hash % 64)
}

func (m *marks) add(id string, generation int) {
	if m.bits == nil {
		m.seed, m.bits = maphash.MakeSeed(), make([]uint64, markWords)
	}
	word, bit := m.place(id, generation)
	m.bits[word] |= bit
}

func (m *marks) has(id string, generation int) bool {
	if m.bits == nil || generation == 0 { // a job's first death follows no replay
		return false
	}
	word, bit := m.place(id, generation)
	return m.bits[word]&bit != 0
}
