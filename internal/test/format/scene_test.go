package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// scene is some jobs as they were stored at one moment, and what must become of them.
type scene struct {
	name   string
	graphs []string
	// set brings the moment about, while the provider fails some calls. A worker that it leaves running is one that was killed then.
	faults map[string]int
	set    func(*stage)
	// goOn starts a worker on the restored servers, and does what the jobs wait for.
	goOn func(*stage)
	jobs map[string]fate
	// callsLeft are all the calls from then on, with their bodies. It leaves out those that begin with byTheClock, whose names and number vary.
	callsLeft  []string
	byTheClock string
}

// fate is a job's status in the sample, which is empty if Redis did not have the job, and its end.
type fate struct {
	was, ends jobs.Status
	// result is its output, or its failure.
	result string
}

func TestEverySceneOpensAndFinishes(t *testing.T) {
	for format := 2; format <= int(record.Newest); format++ {
		for _, scene := range scenes {
			t.Run(fmt.Sprintf("%d/%s", format, scene.name), func(t *testing.T) {
				t.Parallel()
				path, wanted := pathOf(format, scene.name)
				if wanted {
					t.Run("taking", func(t *testing.T) { scene.record(t, path) })
				}
				scene.finish(t, open(t, path, usualAge))
			})
		}
	}
}

func TestAnOpenCallOfFormat2IsNotRepeatedAfterADay(t *testing.T) {
	t.Parallel()
	s := restoredStage(t, []string{"parcel"}, open(t, "testdata/2/in-mid-call.json", 25*time.Hour))
	s.work(0)
	s.await("keyed", jobs.Dead)
	if calls, _ := s.shop.seen(); s.show("keyed").Failure != "in_doubt in ship" || len(calls) > 0 {
		t.Errorf("got the failure %q and the calls %q", s.show("keyed").Failure, calls)
	}
}

func (c scene) record(t *testing.T, path string) {
	s := newStage(t, c.graphs)
	s.shop.faults = c.faults
	defer close(s.shop.over)
	c.set(s)
	for id, f := range c.jobs {
		if f.was != "" && f.was != jobs.Running { // reading a job would unpack it, so the scene waits for its call
			s.await(id, f.was)
		}
	}
	taken := take(t, s.js, s.Redis.Connect())
	taken.Held, taken.Shown = s.held, map[string]shown{}
	_, taken.Keys = s.shop.seen()
	for id, f := range c.jobs {
		if f.was != "" {
			taken.Shown[id] = s.show(id)
		}
	}
	taken.save(t, path)
}

func restoredStage(t *testing.T, graphs []string, stored sample) *stage {
	s := newStage(t, graphs)
	if err := stored.restore(s.ctx, s.js, s.Redis.Connect()); err != nil {
		t.Fatal(err)
	}
	s.held = stored.Held
	return s
}

func (c scene) finish(t *testing.T, stored sample) {
	s := restoredStage(t, c.graphs, stored)
	for id, f := range c.jobs {
		if f.was == "" {
			continue
		}
		got := s.show(id)
		if now, then := jsonx.Must(got), jsonx.Must(stored.Shown[id]); got.Status != f.was || string(now) != string(then) {
			t.Errorf("%s should be %s, and reads as\n%s\nWhen the sample was taken, it read as\n%s", id, f.was, now, then)
		}
		if found := s.find(checkpoints.Query{Status: f.was, Labels: got.Labels}); !slices.Contains(found, id) {
			t.Errorf("a search for the status and the labels of %s finds only %q", id, found)
		}
	}
	c.goOn(s)
	for _, id := range slices.Sorted(maps.Keys(c.jobs)) {
		s.await(id, c.jobs[id].ends)
		if got := s.show(id); strings.Trim(got.Output, `"`)+got.Failure != c.jobs[id].result {
			t.Errorf("%s ended with the output %s and the failure %q, want %q", id, got.Output, got.Failure, c.jobs[id].result)
		}
	}
	s.awaitAcks()
	calls, keys := s.shop.seen()
	calls = slices.DeleteFunc(calls, func(call string) bool { return c.byTheClock != "" && strings.HasPrefix(call, c.byTheClock) })
	if got, want := slices.Sorted(slices.Values(calls)), slices.Sorted(slices.Values(c.callsLeft)); !slices.Equal(got, want) {
		t.Errorf("the provider was called for %q, want %q", got, want)
	}
	for name, key := range keys {
		if before, called := stored.Keys[name]; called && before != key {
			t.Errorf("%s went out under key %s, and before under %s", name, key, before)
		}
	}
}
