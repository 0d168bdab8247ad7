package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
)

// together makes each call in turn while nothing is sent, and then sends them all.
// It returns their errors, and the size of each group.
func (f fixture) together(calls ...func() error) (errs []error, sizes []int) {
	b := &f.primaries[0].batcher
	waiting := func() (members int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		sizes = sizes[:0]
		for _, c := range b.queue {
			members, sizes = members+len(c.members), append(sizes, len(c.members))
		}
		return members
	}
	for idle := false; !idle; time.Sleep(time.Millisecond) {
		b.mu.Lock()
		if idle = b.senders == 0; idle {
			b.senders = maxPipelines
		}
		b.mu.Unlock()
	}
	errs = make([]error, len(calls))
	var all sync.WaitGroup
	for i, call := range calls {
		all.Go(func() { errs[i] = call() })
		for waiting() <= i {
			time.Sleep(time.Millisecond)
		}
	}
	b.mu.Lock()
	b.senders = 1
	b.mu.Unlock()
	b.send()
	all.Wait()
	return errs, sizes
}

// neighbours returns ids of one shard.
func (f fixture) neighbours(n int) (ids []string) {
	for i := 0; len(ids) < n; i++ {
		if id := fmt.Sprint("job-", i); f.prefix(id) == f.prefixes[0] {
			ids = append(ids, id)
		}
	}
	return ids
}

func (f fixture) wantGroup(errs []error, sizes []int, want ...error) {
	f.t.Helper()
	if !slices.EqualFunc(errs, want, errors.Is) || !slices.Equal(sizes, []int{len(want)}) {
		f.t.Fatalf("got %v in groups of %v; want %v in one", errs, sizes, want)
	}
}

func TestEachJobOfAGroupHasItsOwnFate(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	ids := f.neighbours(5)
	const good, stolen, cancelled, broken, last = 0, 1, 2, 3, 4
	leases := make([]*Lease, len(ids))
	each := func(do func(i int) error) ([]error, []int) {
		var calls []func() error
		for i := range ids {
			calls = append(calls, func() error { return do(i) })
		}
		return f.together(calls...)
	}

	errs, sizes := each(func(i int) error {
		d := delivery(ids[i], time.Hour)
		d.Input, d.ReplyTo = fmt.Appendf(nil, `{"n":%d}`, i), strings.Repeat("r", i)
		c, err := f.Claim(ctx, d)
		leases[i] = c.Lease
		return err
	})
	f.wantGroup(errs, sizes, nil, nil, nil, nil, nil)
	for i, l := range leases {
		f.job(ids[i]) // which unpacks it
		l.packed.Store(false)
	}
	f.ok(client.HSet(ctx, f.keys(ids[stolen])[0], "token", "another").Err())
	f.ok(client.Set(ctx, f.keys(ids[broken])[0], "no hash", 0).Err())
	_, err := f.Amend(ctx, Amendment{ID: ids[cancelled], Move: Cancel})
	f.ok(err)

	errs, sizes = each(func(i int) error {
		b := put("mine", ids[i])
		b.Delete = slices.Repeat([]string{"gone"}, i)
		return leases[i].Commit(ctx, b)
	})
	f.wantGroup(errs, sizes, nil, ErrLost, record.ErrCancelled, ErrLost, nil)
	for i, want := range map[int]string{good: ids[good], stolen: "", cancelled: "", last: ids[last]} {
		if j := f.job(ids[i]); string(j.Records["mine"]) != want || string(j.Input) != fmt.Sprintf(`{"n":%d}`, i) {
			t.Errorf("job %d has the input %s and the records %q", i, j.Input, j.Records)
		}
	}

	replies := make([][]string, len(ids))
	errs, sizes = each(func(i int) (err error) {
		replies[i], err = leases[i].Finish(ctx, succeeded(), time.Hour)
		return err
	})
	f.wantGroup(errs, sizes, nil, ErrLost, record.ErrCancelled, ErrLost, nil)
	if len(replies[good]) > 0 || !slices.Equal(replies[last], []string{"rrrr"}) {
		t.Errorf("the subjects are %q", replies)
	}
	for index, want := range map[string][]string{"finished:q:succeeded": {ids[good], ids[last]}, "index:q:running": {ids[stolen], ids[broken]}} {
		got := client.ZRange(ctx, f.prefixes[0]+index, 0, -1).Val()
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s holds %q; want %q", index, got, want)
		}
	}
}

func TestAGroupLeavesWithoutAJobThatGaveUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.StartRedis(t).Connect())
	ids := f.neighbours(2)
	first, second := f.claim(delivery(ids[0], time.Hour), Claimed).Lease, f.claim(delivery(ids[1], time.Hour), Claimed).Lease
	ctx, giveUp := context.WithCancel(t.Context())
	errs, sizes := f.together(
		func() error { return first.Commit(ctx, put("a", "1")) },
		func() error { giveUp(); return second.Commit(t.Context(), put("a", "2")) })
	f.wantGroup(errs, sizes, context.Canceled, nil)
	if a, b := f.job(ids[0]).Records, f.job(ids[1]).Records; len(a) > 0 || string(b["a"]) != "2" {
		t.Errorf("stored %q and %q", a, b)
	}
}

func TestALargeWriteTravelsAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.StartRedis(t).Connect())
	var commits, finishes []func() error
	for i, id := range f.neighbours(4) {
		lease, final := f.claim(delivery(id, time.Hour), Claimed).Lease, succeeded()
		final.Output = bytes.Repeat([]byte("1"), []int{1, 1, maxGroupBytes + 1, 1}[i])
		commits = append(commits, func() error { return lease.Commit(t.Context(), put("a", string(final.Output))) })
		finishes = append(finishes, func() error { _, err := lease.Finish(t.Context(), final, time.Hour); return err })
	}
	if errs, sizes := f.together(commits...); errors.Join(errs...) != nil || !slices.Equal(sizes, []int{3, 1}) {
		t.Errorf("commits: %v in groups of %v", errs, sizes)
	}
	if errs, sizes := f.together(finishes...); errors.Join(errs...) != nil || !slices.Equal(sizes, []int{2, 1, 1}) {
		t.Errorf("finishes: %v in groups of %v", errs, sizes)
	}
}
