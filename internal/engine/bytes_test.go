package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

// meter counts what is sent to a store.
type meter struct {
	engine.Store
	commits, bytes int
}

func (m *meter) Commit(ctx context.Context, b record.Batch) error {
	m.commits++
	for _, record := range b.Put {
		m.bytes += len(record.Key) + len(record.Value)
	}
	for _, key := range b.Delete {
		m.bytes += len(key)
	}
	return m.Store.Commit(ctx, b)
}

func measure(tb testing.TB, g graph.Source) (sent *meter, kept int) {
	tb.Helper()
	j := newJob(tb, `{}`)
	sent = &meter{Store: j.store}
	j.options.Store, j.options.Serial = sent, false
	if got := j.run(g); got.Status != engine.Succeeded {
		tb.Fatal(got.Err)
	}
	for _, value := range j.store.Records() {
		kept += len(value)
	}
	return sent, kept
}

func fanOut(items int) graph.Source {
	return build(func(g *testGraph) {
		g.Start(pipeline.Each(g, "each", func(State) []int { return make([]int, items) }, func(context.Context, int) (State, error) {
			return State{Log: []string{"a line of the result"}, Total: 1}, nil
		})).Then(g.Node("last", nil))
	})
}

// repeats runs change in a loop of so many steps.
func repeats[S any](steps int, change func(s *S, step int)) graph.Source {
	g := pipeline.New[S]("test")
	step := 0
	var turn *pipeline.Node[S]
	turn = g.Node("turn", func(ctx context.Context, s *S) error {
		change(s, step)
		if step++; step < steps {
			return pipeline.Goto(ctx, turn)
		}
		return nil
	})
	g.Start(turn.Targets(turn))
	return g
}

func TestBytesFollowWhatChanged(t *testing.T) {
	message := strings.Repeat("x", 200)
	type untagged struct {
		Messages []string
		ByID     map[int]string
	}
	type nested struct {
		Chat struct {
			Turns    int
			Messages []string
		}
		ByName map[string][]string `merge:"merge"`
		Text   string
	}
	for name, c := range map[string]struct {
		graph       func(n int) graph.Source
		n, mostEach int
	}{
		"items": {fanOut, 10_000, 350},
		"a conversation": {func(n int) graph.Source {
			return repeats(n, func(s *State, _ int) { s.Log = append(s.Log, message) })
		}, 200, 600},
		"a conversation with no merge rule": {func(n int) graph.Source {
			return repeats(n, func(s *untagged, _ int) { s.Messages = append(s.Messages, message) })
		}, 200, 600},
		"a list in an object, beside a counter": {func(n int) graph.Source {
			return repeats(n, func(s *nested, step int) { s.Chat.Turns, s.Chat.Messages = step, append(s.Chat.Messages, message) })
		}, 200, 700},
		"a list under a merge rule's key": {func(n int) graph.Source {
			return repeats(n, func(s *nested, _ int) { s.ByName = map[string][]string{"a": append(s.ByName["a"], message)} })
		}, 200, 700},
		"a text that grows": {func(n int) graph.Source {
			return repeats(n, func(s *nested, _ int) { s.Text += message })
		}, 200, 700},
		"one item after another changed": {func(n int) graph.Source {
			return repeats(n, func(s *untagged, step int) {
				if step == 0 {
					s.Messages = slices.Repeat([]string{message}, n)
				}
				s.Messages[step] = "done"
			})
		}, 200, 800},
		"a queue that is worked off": {func(n int) graph.Source {
			return repeats(n, func(s *untagged, step int) {
				for i := 0; step == 0 && i < n; i++ {
					s.Messages = append(s.Messages, fmt.Sprint(i, message))
				}
				s.Messages = s.Messages[1:]
			})
		}, 200, 800},
		"a list in an object, beside another branch": {func(n int) graph.Source {
			g := pipeline.New[nested]("test")
			grow := g.Node("grow", func(_ context.Context, s *nested) error {
				s.Chat.Messages = append(s.Chat.Messages, message)
				return nil
			})
			other := g.Node("other", func(context.Context, *nested) error { return nil })
			g.Start(grow, other)
			grow.When(func(s nested) bool { return len(s.Chat.Messages) < n }, grow, other).Else()
			return g
		}, 200, 1400},
		"a growing map": {func(n int) graph.Source {
			return repeats(n, func(s *untagged, step int) {
				if step == 0 {
					s.ByID = map[int]string{}
				}
				s.ByID[step] = message
			})
		}, 200, 600},
	} {
		t.Run(name, func(t *testing.T) {
			tenth, _ := measure(t, c.graph(c.n/10))
			all, _ := measure(t, c.graph(c.n))
			t.Logf("%d cost %d bytes, and %d cost %d", c.n/10, tenth.bytes, c.n, all.bytes)
			if all.bytes > 12*tenth.bytes || all.bytes > c.n*c.mostEach {
				t.Errorf("want ten times the bytes for ten times the work, and at most %d for each", c.mostEach)
			}
		})
	}
}

func TestOverwrittenValuesAreNotKept(t *testing.T) {
	sent, kept := measure(t, repeats(200, func(s *State, step int) { s.Card = fmt.Sprintf("%5000d", step) }))
	if kept > 120_000 {
		t.Errorf("%d of the %d bytes sent are kept, for a state of 5,000", kept, sent.bytes)
	}
}

func TestAStepOfOneTaskIsOneWrite(t *testing.T) {
	// The last step's write is the worker's, with the output.
	if sent, _ := measure(t, repeats(5, func(s *State, _ int) { s.Total++ })); sent.commits != 4 {
		t.Errorf("%d commits, want 4", sent.commits)
	}
}

func BenchmarkFanOut(b *testing.B) {
	for _, items := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			g := fanOut(items)
			for b.Loop() {
				measure(b, g)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*items), "ns/item")
		})
	}
}
