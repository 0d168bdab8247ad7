package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// shelve stores a job that was enqueued at a time, and takes it to a status.
func (f fixture) shelve(id string, at time.Time, labels map[string]string, status jobs.Status, retention time.Duration) (err error) {
	d := delivery(id, time.Hour)
	d.Stored, d.Labels = at, labels
	c, err := f.Claim(f.t.Context(), d)
	switch {
	case err != nil:
	case status == jobs.Succeeded:
		_, err = c.Lease.Finish(f.t.Context(), c.Job.Succeeded(nil, &record.Cursor{}, nil, at), retention)
	case status != jobs.Running:
		_, _, err = c.Lease.Release(f.t.Context(), Release{Status: status})
	}
	return err
}

func (f fixture) all(pages Pages) (places []Place) {
	f.t.Helper()
	for page, err := range pages {
		f.ok(err)
		places = append(places, page...)
	}
	return places
}

var everything = Span{Before: Latest}

func TestASearchYieldsWhatASortWould(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t, testenv.StartRedis(t).Connect()), rand.New(rand.NewPCG(1, 2))
	type job struct {
		Place
		status jobs.Status
		labels map[string]string
	}
	var all []job
	var stored errgroup.Group
	stored.SetLimit(64)
	began := time.Now()
	// They crowd one shard, so that its dead jobs are too many to sort, and share times, so that pages end among equals.
	for n := 0; len(all) < 2*fewJobs+500; n++ {
		id, at := "job "+strconv.Itoa(n), began.Add(time.Duration(random.IntN(40))*time.Microsecond)
		if f.prefix(id) != f.prefixes[3] && random.IntN(100) > 0 {
			continue
		}
		j := job{PlaceOf(id, at), []jobs.Status{jobs.Dead, jobs.Dead, jobs.Dead, jobs.Succeeded, jobs.Running}[random.IntN(5)], map[string]string{"a": "x", "b": fmt.Sprint(random.IntN(9))}}
		all = append(all, j)
		stored.Go(func() error { return f.shelve(id, at, j.labels, j.status, time.Hour) })
	}
	f.ok(stored.Wait())
	slices.SortFunc(all, func(a, b job) int { return newestFirst(a.Place, b.Place) })
	for _, span := range []Span{everything, {Before: all[100].Place}, {Before: all[700].Place, Since: all[1500].At}} {
		check := func(name string, pages Pages, wanted func(job) bool) {
			var want []Place
			for _, j := range all {
				if span.Has(j.Place) && wanted(j) {
					want = append(want, j.Place)
				}
			}
			if got := f.all(pages); !slices.Equal(got, want) || len(want) == 0 {
				t.Errorf("%s within %v: got %d jobs, want %d", name, span, len(got), len(want))
			}
		}
		for _, status := range []jobs.Status{"", jobs.Dead, jobs.Succeeded} {
			check("status "+string(status), f.InQueues(t.Context(), []string{"q", "other"}, status, span), func(j job) bool { return status == "" || j.status == status })
		}
		check("the rarer label", f.WithLabels(t.Context(), map[string]string{"a": "x", "b": "4"}, span), func(j job) bool { return j.labels["b"] == "4" })
	}
}

func (f fixture) indexed() (entries int64) {
	for _, prefix := range f.prefixes {
		for _, key := range []string{shelf{prefix: prefix, queue: "q"}.byTime(), labelsKey(prefix), labelExpiryKey(prefix)} {
			entries += f.client.ZCard(f.t.Context(), key).Val()
		}
	}
	return entries
}

func TestTheIndexesForgetAJobWhenItExpiresAndNoSooner(t *testing.T) {
	t.Parallel()
	f, labels := newFixture(t, testenv.StartRealRedis(t).Connect()), map[string]string{"a": "x"}
	f.ok(f.shelve("gone", time.Now(), labels, jobs.Succeeded, time.Millisecond))
	f.ok(f.shelve("reused", time.Now(), labels, jobs.Succeeded, time.Millisecond))
	testenv.Eventually(t, "the jobs to expire", func() bool { _, err := f.Load(t.Context(), "reused"); return err != nil })
	again := time.Now()
	f.ok(f.shelve("reused", again, labels, jobs.Dead, 0))
	testenv.Eventually(t, "the entries to go", func() bool {
		_, _, err := f.AnyOverdue(t.Context(), "q", 0, 0)
		f.ok(err)
		f.ok(f.reindex(t.Context(), shelf{prefix: f.prefix("gone"), queue: "q"})) // its index of finished jobs has expired with it
		return f.indexed() == 2
	})
	for _, pages := range []Pages{f.InQueues(t.Context(), []string{"q"}, "", everything), f.WithLabels(t.Context(), labels, everything)} {
		if got := f.all(pages); !slices.Equal(got, []Place{PlaceOf("reused", again)}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestTheIndexesGoWithTheLastJobThoughNobodySweeps(t *testing.T) {
	t.Parallel()
	f, labels := newFixture(t, testenv.StartRealRedis(t).Connect()), map[string]string{"a": "x"}
	f.ok(f.shelve("a", time.Now(), labels, jobs.Succeeded, time.Hour))
	neighbour := "b"
	for f.prefix(neighbour) != f.prefix("a") {
		neighbour += "b"
	}
	wantLife := func(least, most time.Duration) {
		t.Helper()
		for _, key := range (shelf{prefix: f.prefix("a"), queue: "q"}).forSearches() {
			if life := f.client.PTTL(t.Context(), key).Val(); life < least || life > most {
				t.Errorf("%s expires in %s, want %s to %s", key, life, least, most)
			}
		}
	}
	wantLife(50*time.Minute, time.Hour)
	d := delivery(neighbour, time.Hour)
	d.Labels = labels
	c := f.claim(d, Claimed)
	wantLife(50*365*24*time.Hour, math.MaxInt64)
	_, err := c.Lease.Finish(t.Context(), c.Job.Succeeded(nil, &record.Cursor{}, nil, time.Now()), time.Minute)
	f.ok(err)
	wantLife(50*time.Minute, time.Hour)
}

// Release 1 keeps no index by time.
func TestJobsThatTheIndexByTimeLacksAreFoundAndThenAdded(t *testing.T) {
	t.Parallel()
	f, began := newFixture(t, testenv.StartRedis(t).Connect()), time.Now()
	var want []Place
	for n, status := range slices.Repeat([]jobs.Status{jobs.Dead, jobs.Succeeded, jobs.Running}, 20) {
		id, at := fmt.Sprint(n), began.Add(-time.Duration(n)*time.Second)
		f.ok(f.shelve(id, at, nil, status, time.Hour))
		if want = append(want, PlaceOf(id, at)); n%2 == 0 {
			f.client.ZRem(t.Context(), shelf{prefix: f.prefix(id), queue: "q"}.byTime(), id)
		}
	}
	for _, entries := range []int64{30, 60} {
		if got := f.all(f.InQueues(t.Context(), []string{"q"}, "", everything)); !slices.Equal(got, want) || f.indexed() != entries {
			t.Errorf("with %d entries, got %v", f.indexed(), got)
		}
		f.ok(f.Reindex(t.Context(), "q"))
	}
}
