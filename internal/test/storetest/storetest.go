// Package storetest is the suite that every engine.Store must pass.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Run runs the suite. open returns the store of a new job, with its lease held,
// and a function that reads the job's records back.
func Run(t *testing.T, open func(t *testing.T) (engine.Store, func() record.Records)) {
	for _, c := range []struct {
		name string
		test func(subject)
	}{
		{"a batch puts and deletes", batches},
		{"bytes come back unchanged", oddBytes},
		{"a large batch", largeBatch},
		{"settle compares and sets", settle},
		{"a shared record compares and sets", shared},
		{"one rival wins a shared record", rivals},
		{"a graph resumes from it", resumes},
	} {
		t.Run(c.name, func(t *testing.T) {
			store, records := open(t)
			c.test(subject{t, store, records})
		})
	}
}

type subject struct {
	*testing.T
	store   engine.Store
	records func() record.Records
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// commit stores b twice, as a store does when a reply is lost, and applies it to want.
func (s subject) commit(want record.Records, b record.Batch) {
	s.Helper()
	want.Apply(b)
	for range 2 {
		s.must(s.store.Commit(s.Context(), b))
		s.holds(want)
	}
}

func (s subject) holds(want record.Records) {
	s.Helper()
	if got := s.records(); !maps.EqualFunc(got, want, bytes.Equal) {
		s.Fatalf("the store holds %.2000s\nwant %.2000s", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func put(key, value string) record.Record { return record.Record{Key: key, Value: []byte(value)} }

func batches(s subject) {
	want := record.Records{}
	s.holds(want)
	s.must(s.store.CheckLease(s.Context()))
	s.commit(want, record.Batch{})
	s.commit(want, record.Batch{Put: []record.Record{put("c:", `1`), put("w:@0", `2`), put("budget", `3`)}, Progress: true})
	s.commit(want, record.Batch{Put: []record.Record{put("c:", `4`)}, Delete: []string{"w:@0", "t:/never"}})
	s.commit(want, record.Batch{Put: []record.Record{put("c:", `5`)}, Delete: []string{"c:"}})
	s.commit(want, record.Batch{Put: []record.Record{put("h:0", `6`), put("h:0", `7`)}})
	s.commit(want, record.Batch{Delete: []string{"c:", "budget", "h:0"}})
	s.must(s.store.Sync(s.Context(), ""))
}

func oddBytes(s subject) {
	s.commit(record.Records{}, record.Batch{Put: []record.Record{
		put("b:", `{"n":123456789012345678901234567890,"e":[],"o":{},"z":null,"s":"\u0000<😀>"}`),
		put("q:/0:ask#1?a b{c}*\x00😀", `{}`),
		put("w:@0", `"`+strings.Repeat("x", 2<<20)+`"`),
	}})
}

// largeBatch is as large as the end of a fan-out, which is more than Lua can unpack at once.
func largeBatch(s subject) {
	var fill, empty record.Batch
	for i := range 10_000 {
		key := fmt.Sprint("t:/0:each#1.", i)
		fill.Put, empty.Delete = append(fill.Put, put(key, `{}`)), append(empty.Delete, key)
	}
	want := record.Records{}
	s.commit(want, fill)
	s.commit(want, empty)
}

func settle(s subject) {
	want := record.Records{}
	s.commit(want, record.Batch{Put: []record.Record{put("e:1", `"started"`)}})
	s.must(s.store.SwapEffect(s.Context(), "e:1", []byte(`"other"`), []byte(`"wrong"`)))
	s.must(s.store.SwapEffect(s.Context(), "e:absent", []byte(`"started"`), []byte(`"wrong"`)))
	s.holds(want)
	want["e:1"] = []byte(`"done"`)
	for range 2 {
		s.must(s.store.SwapEffect(s.Context(), "e:1", []byte(`"started"`), []byte(`"done"`)))
		s.holds(want)
	}
}

func shared(s subject) {
	id := rand.Text()
	text := func(value string) []byte { return append([]byte(nil), value...) } // nil if empty
	for i, step := range []struct {
		old, next, want string
		keep            time.Duration
	}{
		{"", "", "", 0},
		{`"a"`, `"b"`, "", 0},
		{"", `"a"`, `"a"`, 0},
		{"", `"a"`, `"a"`, 0},
		{"", `"b"`, `"a"`, 0},
		{"", "", `"a"`, 0},
		{`"a"`, "", `"a"`, 0},
		{`"x"`, `"b"`, `"a"`, time.Hour},
		{`"a"`, `"b"`, `"b"`, time.Hour},
	} {
		got, err := s.store.SwapShared(s.Context(), id, text(step.old), text(step.next), step.keep)
		s.must(err)
		if string(got) != step.want || step.want == "" && got != nil {
			s.Fatalf("step %d, %+v: got %#v", i, step, got)
		}
	}
	s.must(s.store.Sync(s.Context(), id))
	s.holds(record.Records{})
}

func rivals(s subject) {
	id := rand.Text()
	var wins atomic.Int32
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			mine := fmt.Append(nil, i)
			now, err := s.store.SwapShared(s.Context(), id, nil, mine, time.Hour)
			if err != nil {
				s.Error(err)
			} else if bytes.Equal(now, mine) {
				wins.Add(1)
			}
		})
	}
	if all.Wait(); wins.Load() != 1 {
		s.Errorf("%d rivals won", wins.Load())
	}
}

func resumes(s subject) {
	var calls atomic.Int32
	business := rand.Text()
	g := &graph.Graph{Name: "suite", Start: []string{"each"}, Merge: map[string]graph.Op{"sum": graph.Add}, Nodes: []*graph.Node{{
		Name: "each", Retry: failure.Policy{Backoff: time.Hour},
		Each: &graph.Each{Items: func(context.Context, graph.View) ([]json.RawMessage, error) {
			return []json.RawMessage{[]byte("1"), []byte("20"), []byte("9007199254740993")}, nil
		}},
		Run: func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
			effect := []graph.Effect{{Mode: graph.Keyed}, {Mode: graph.AtMostOnce}, {Mode: graph.AtMostOnce, BusinessKey: business}}[t.Index]
			result, err := t.Effect(ctx, effect, func(context.Context, string, graph.Mode) (graph.Result, error) {
				calls.Add(1)
				return graph.Result{Value: t.Item}, nil
			})
			if err == nil && t.Attempt <= t.Index {
				err = failure.New(failure.Transient, "not yet")
			}
			return []graph.Write{t.Graph.Write("sum", result.Value)}, err
		},
	}}}
	s.must(g.Compile())

	now := time.Now()
	var outcome engine.Result
	for _, want := range []engine.Status{engine.Waiting, engine.Waiting, engine.Succeeded} {
		job := engine.Job{Namespace: "suite", ID: "job", Input: []byte("{}"), Records: s.records()}
		outcome = engine.Run(s.Context(), g, job, engine.Options{Store: s.store, Clock: clock.Func(func() time.Time { return now })})
		if outcome.Status != want {
			s.Fatalf("got status %d, want %d: %v", outcome.Status, want, outcome.Err)
		}
		s.holds(outcome.Records)
		now = now.Add(24 * time.Hour)
	}
	if string(outcome.Output) != `{"sum":9007199254741014}` || calls.Load() != 3 {
		s.Errorf("got %s after %d calls", outcome.Output, calls.Load())
	}
}
