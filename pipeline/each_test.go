package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

// logItem takes a second for each unit of the item, and rejects a negative one.
func logItem(_ context.Context, n int) (State, error) {
	time.Sleep(time.Duration(max(n, -n)) * time.Second)
	if n < 0 {
		return State{}, failure.New(failure.Invalid, fmt.Sprint("bad ", n))
	}
	return State{Log: []string{fmt.Sprint(n)}, Total: int64(n)}, nil
}

var logItemError = pipeline.OnItemError(func(n int, cause failure.Summary) State {
	return State{Log: []string{fmt.Sprint(cause.Class, n)}}
})

func TestItemsMergeInTheirOwnOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := build(func(g *graph) { g.Start(pipeline.Each(g, "each", items, logItem)) }).Run(t.Context(), State{Items: []int{3, 1, 2}})
		equal(t, "error", err, nil)
		equal(t, "state", got, State{Items: []int{3, 1, 2}, Log: []string{"3", "1", "2"}, Total: 6})
	})
}

func TestParallelBoundsTheItemsAtOnce(t *testing.T) {
	for parallel, want := range map[int]time.Duration{0: 2 * time.Second, 1: 32 * time.Second, 5: 7 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			g := build(func(g *graph) { g.Start(pipeline.Each(g, "each", items, logItem, pipeline.Parallel(parallel))) })
			_, err := g.Run(t.Context(), State{Items: slices.Repeat([]int{1}, 32)})
			equal(t, "error", err, nil)
			equal(t, fmt.Sprint("time with Parallel ", parallel), time.Since(began), want)
		})
	}
}

func TestNoItemsGoesOn(t *testing.T) {
	r := sweep(t, State{}, func(g *graph) { g.Start(pipeline.Each(g, "each", items, logItem)).Then(logs(g, "next")) })
	wantLog(t, r, "next")
	equal(t, "visits", r.Nodes, []string{"each", "next"})
}

func TestEachItemHasItsOwnAttempts(t *testing.T) {
	var tries []string
	g := build(func(g *graph) {
		g.Start(pipeline.Each(g, "each", items, func(ctx context.Context, failures int) (State, error) {
			task := pipeline.Current(ctx)
			if tries = append(tries, fmt.Sprint(task.Index, "#", task.Attempt)); task.Attempt <= failures {
				return State{Total: 100}, unavailable
			}
			return State{Total: 1}, nil
		}, attempts(3), pipeline.Parallel(1)))
	})
	r := cairntest.Run(t, g, State{Items: []int{2, 0, 2}})
	equal(t, "total", r.State.Total, 3)
	equal(t, "tries", tries, []string{"0#1", "1#1", "2#1", "0#2", "2#2", "0#3", "2#3"})
}

func TestToleratedItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wire := func(g *graph) { g.Start(pipeline.Each(g, "each", items, logItem, pipeline.Tolerate(2), logItemError)) }
		wantLog(t, sweep(t, State{Items: []int{-1, 2, -3}}, wire), "invalid-1 2 invalid-3")
		wantFailure(t, sweep(t, State{Items: []int{-1, -2, -3}}, wire), failure.Invalid, `node "each" failed after 1 attempt: item 2: bad -3`)
	})
}

// Which items use up the tolerance depends on which fail first, so it must leave no trace.
func TestAHandledFanOutDoesNotDependOnTiming(t *testing.T) {
	for _, parallel := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			got, err := build(func(g *graph) {
				each := pipeline.Each(g, "each", items, logItem, pipeline.Tolerate(1), logItemError, pipeline.Parallel(parallel))
				g.Start(each.OnError(g.Node("handler", func(ctx context.Context, s *State) error {
					s.Text = pipeline.Caught(ctx).Message
					return nil
				})))
			}).Run(t.Context(), State{Items: []int{-2, -1, 3}})
			equal(t, "error", err, nil)
			equal(t, "log", got.Log, []string{"3"})
			equal(t, "caught", got.Text, `node "each" failed after 1 attempt: bad -2`)
		})
	}
}

func TestItemsConflictOnAFieldWithNoRule(t *testing.T) {
	r := sweep(t, State{Items: []int{1, 2}}, func(g *graph) {
		g.Start(pipeline.Each(g, "each", items, func(_ context.Context, n int) (State, error) { return State{Text: fmt.Sprint(n)}, nil }))
	})
	wantFailure(t, r, failure.Structural, `each[0] and each[1] both write field "text"`)
}

func TestAnItemKeepsItsResultWhenItsListShifts(t *testing.T) {
	run := func(shifted ...int) (cairntest.Result[State], []int) {
		list, ran := []int{1, 2}, []int{}
		g := build(func(g *graph) {
			g.Start(pipeline.Each(g, "each", func(State) []int { return list }, func(ctx context.Context, n int) (State, error) {
				if ran = append(ran, n); n == 2 && pipeline.Current(ctx).Attempt == 1 {
					list = shifted
					return State{}, unavailable
				}
				return State{Log: []string{fmt.Sprint(n)}}, nil
			}))
		})
		return cairntest.Run(t, g, State{}), ran
	}
	if r, ran := run(2, 1); r.Err != nil || fmt.Sprint(ran, r.State.Log) != "[1 2 2] [2 1]" {
		t.Errorf("got the tries %v, the log %v and the error %v", ran, r.State.Log, r.Err)
	}
	r, _ := run(2, 3)
	wantFailure(t, r, failure.Structural, "item 0 has finished or made an effect, and the list no longer has it")
}
