package engine_test

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

// pausedJob has a record of every kind. Answered, it logs "first paid paid yes sibling".
func pausedJob(tb testing.TB) (*job, *testGraph) {
	charge := charges(func(context.Context, string) (string, error) { return "paid", nil })
	child := build(func(g *testGraph) {
		g.Start(g.Node("charge", charge)).Then(g.Node("ask", func(ctx context.Context, s *State) error {
			if err := charge(ctx, s); err != nil {
				return err
			}
			answer, err := pipeline.Ask(ctx, pipeline.Question[string]{})
			s.Log = append(s.Log, answer)
			return err
		}))
	})
	g := build(func(g *testGraph) {
		items := pipeline.Each(g, "items", func(State) []int { return []int{1} }, func(context.Context, int) (State, error) { return State{Total: 1}, nil })
		g.Start(logs(g, "first"), items).Then(calls(g, "sub", child), logs(g, "sibling"))
		g.OnError(logs(g, "handler"))
	})
	j := newJob(tb, `{}`)
	j.run(g)
	j.command(record.Command{Question: &j.position().Questions[0], Answer: []byte(`"yes"`)})
	return j, g
}

const undamaged = "first paid paid yes sibling"

func sortedKeys(j *job) []string { return slices.Sorted(maps.Keys(j.store.Records())) }

func TestADamagedRecordFailsTheJobPastAnyHandler(t *testing.T) {
	whole, g := pausedJob(t)
	for _, key := range sortedKeys(whole) {
		value := string(whole.store.Records()[key])
		for _, broken := range []string{"", "null", "0", `"text"`, value[:len(value)/2], value + "x", "\xff"} {
			t.Run(key+"="+broken, func(t *testing.T) {
				j, _ := pausedJob(t)
				j.load(record.Records{key: []byte(broken)})
				// History is for people, a flag has no value to lose, and an outline is read only once the graph has changed.
				if strings.HasPrefix(key, "h:") || strings.HasPrefix(key, "g:") || key == record.KeyAsked {
					wantLog(t, j.run(g), undamaged)
					return
				}
				wantFailure(t, j.run(g), failure.Structural, "the checkpoint is damaged")
			})
		}
	}
}

func TestAnIncompleteCheckpointNeverReadsAsEmptyState(t *testing.T) {
	const child = "/0:sub#1"
	whole, g := pausedJob(t)
	effect := whole.position().Effects[1]
	effect.Result = nil
	put := func(key, value string) record.Batch {
		return record.Batch{Put: []record.Record{{Key: key, Value: []byte(value)}}}
	}
	for name, damage := range map[string]record.Batch{
		"no cursor":                  {Delete: []string{"c:"}},
		"no log":                     {Delete: []string{"w:@0"}},
		"no cursor of the child":     {Delete: []string{"c:" + child}},
		"no base of the child":       {Delete: []string{"b:" + child}},
		"an empty cursor":            put("c:", `{}`),
		"a cursor with no steps":     put("c:", `{"version":1,"visits":{}}`),
		"a cursor that lost its log": put("c:", `{"version":1,"step":1,"visits":{"first":1}}`),
		"a child that lost its base": put("c:"+child, `{"version":1,"step":1,"visits":{"charge":1},"log_to":1}`),
		"a write with no value":      put("w:@0", `[{"field":"log","op":"set"}]`),
		"an effect with no result":   {Put: []record.Record{effect.Record()}},
	} {
		t.Run(name, func(t *testing.T) {
			j, _ := pausedJob(t)
			j.commit(damage)
			wantFailure(t, j.run(g), failure.Structural, "the checkpoint is damaged")
			wantFailure(t, j.replay(g, record.Command{}), failure.Structural, "the checkpoint is damaged")
			if got := j.replay(g, record.Command{Fresh: true, Thread: 1}); got.Status != engine.Paused {
				t.Errorf("a fresh replay must get past the damage: %v", got.Err)
			}
		})
	}
}

// Whatever a record holds, the engine and the operator's views must not panic.
func FuzzRecord(f *testing.F) {
	whole, g := pausedJob(f)
	records, keys := whole.store.Records(), append(sortedKeys(whole), "failure", "a:/0:sub#1/0:ask#1?", "q:/0:sub#1/0:ask#1?")
	for i, key := range keys {
		f.Add(uint8(i), records[key])
		f.Add(uint8(i), []byte(`{}`))
	}
	f.Fuzz(func(t *testing.T, n uint8, value []byte) {
		j := newJob(t, `{}`)
		j.load(records)
		j.load(record.Records{keys[int(n)%len(keys)]: value})
		_, _ = j.store.Records().Inspect(j.Input)
		j.store.Records().History()
		for range 2 {
			if got := j.runOnce(g); got.Status == engine.Failed && got.Failure.Class == failure.Panic && got.Failure.Node != "" {
				t.Fatal(got.Failure.Detail)
			}
			j.command(record.Command{Replay: true, Set: goodCard.Set})
		}
	})
}

// The writes of a diff must turn the first state into the second, under any rule.
func FuzzDiff(f *testing.F) {
	for _, seed := range [][2]string{
		{`[1]`, `[1,2]`}, {`[1]`, `[12]`}, {`[]`, `[[]]`}, {`null`, `[1]`}, {`["a"]`, `[]`}, {`1.5`, `-2`}, {`1`, `1e9999`},
		{`{"a":1}`, `{"a":1,"":{}}`}, {`{"a":1}`, `{"b":1}`}, {`{"\u0000":1}`, `{"\u0000":2}`}, {`"a"`, `null`},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, was, is string) {
		before, errBefore := graph.ParseState([]byte(`{"f":` + was + `}`))
		after, errAfter := graph.ParseState([]byte(`{"f":` + is + `}`))
		if errBefore != nil || errAfter != nil {
			return
		}
		for _, rule := range []graph.Op{"", graph.Append, graph.Add, graph.Merge} {
			g := graph.Graph{Merge: map[string]graph.Op{"f": rule}}
			got, err := before.Apply(g.Diff(string(before.JSON()), string(after.JSON())))
			if err != nil || !sameValue(got.Value()["f"], after.Value()["f"]) {
				t.Fatalf("under %q, %s to %s gives %+v, %v", rule, was, is, got, err)
			}
		}
	})
}

// sameValue lets a sum be spelt another way.
func sameValue(a, b any) bool {
	x, isNumber := a.(json.Number)
	y, _ := b.(json.Number)
	if !isNumber || x == y {
		return reflect.DeepEqual(a, b)
	}
	return y != "" && decimal.RequireFromString(x.String()).Equal(decimal.RequireFromString(y.String()))
}
