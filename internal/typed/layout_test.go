package typed

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

func TestFieldByFieldIsTheSameAsWhole(t *testing.T) {
	t.Run("scalars", agrees[scalars](true))
	t.Run("lists", agrees[lists](true))
	t.Run("maps", agrees[tables](true))
	t.Run("nested", agrees[nested](true))
	t.Run("opaque", agrees[opaque](true))
	t.Run("embedded", agrees[struct{ inner }](false))
	t.Run("odd name", agrees[struct {
		A int `json:"a€"`
	}](false))
	t.Run("own methods", agrees[marked](false))
	t.Run("a map", agrees[map[string]any](false))
}

// agrees takes random states through random steps, each as several tries at once.
func agrees[S any](byField bool) func(*testing.T) {
	return func(t *testing.T) {
		l := layoutOf(reflect.TypeFor[S]())
		if (l != nil) != byField {
			t.Fatalf("has a layout: %v", l != nil)
		}
		loaded, written, failed := 0, 0, 0
		for seed := uint64(0); seed < 300 && !t.Failed(); seed++ {
			r := random{rand.New(rand.NewPCG(seed, 0))}
			g, state := &graph.Graph{Merge: map[string]graph.Op{}}, randomState[S](r)
			for i := 0; l != nil && i < len(l.slots); i++ {
				if rule, ok := rules[l.slots[i].alone.Field(0).Type.Kind()]; ok && r.IntN(2) == 0 {
					g.Merge[l.slots[i].name] = rule
				}
			}
			for step := range uint64(4) {
				var tries sync.WaitGroup
				var writes [2][]graph.Write
				var errs [2]error
				for try := range uint64(2) {
					tries.Go(func() { writes[try], errs[try] = compareTry[S](t, g, state, seed, 1+2*step+try) })
				}
				tries.Wait()
				if l != nil && l.load(state, reflect.ValueOf(new(S)).Elem()) {
					loaded++
				}
				if written += len(writes[0]); errs[0] != nil {
					failed++
				} else if next, err := state.Apply(writes[0]); err == nil {
					state = next
				}
			}
		}
		if byField && (loaded < 600 || written < 600 || failed < 30) {
			t.Errorf("the cases prove little: %d loaded, %d writes, %d failed", loaded, written, failed)
		}
	}
}

var rules = map[reflect.Kind]graph.Op{
	reflect.Slice: graph.Append, reflect.Int: graph.Add, reflect.Float64: graph.Add, reflect.Map: graph.Merge, reflect.Struct: graph.Merge,
}

func compareTry[S any](t *testing.T, g *graph.Graph, state *graph.State, seed, try uint64) ([]graph.Write, error) {
	fresh, misfit := DecodeValue[S]("the state", state.JSON())
	differ := func(what string, got, want any) {
		t.Errorf("seed %d, try %d, state %s: %s is\n%+v, want\n%+v", seed, try, state.JSON(), what, got, want)
	}
	if err := Check[S](state); (err == nil) != (misfit == nil) {
		differ("the check", err, misfit)
	}
	decoded, err := Decode[S](state)
	if describe(nil, err) != describe(nil, misfit) || !reflect.DeepEqual(decoded, fresh) {
		differ("the decoding", []any{decoded, err}, []any{fresh, misfit})
	}
	random{rand.New(rand.NewPCG(try, seed))}.mutate(reflect.ValueOf(&decoded).Elem(), 0) // as a condition might

	_, _ = StateText(&fresh) // a node sees what its type's methods have made of that
	change := func(s *S) error {
		if !reflect.DeepEqual(*s, fresh) {
			differ("what the node sees", *s, fresh)
		}
		r := random{rand.New(rand.NewPCG(seed, try))}
		if r.mutate(reflect.ValueOf(s).Elem(), 0); r.IntN(20) == 0 {
			return errors.New("the node failed")
		}
		return nil
	}
	writes, err := edit(g, state, change)
	if got, want := describe(writes, err), describe(editWhole(g, state, change)); got != want {
		differ("the outcome", got, want)
	}
	return writes, err
}

func describe(writes []graph.Write, err error) string {
	return fmt.Sprintf("%s, %v, %v", jsonx.Must(writes), err, errors.Unwrap(err))
}

func TestOnlyFieldsWithMethodsOfTheirOwnAreOpaque(t *testing.T) {
	for _, state := range []any{scalars{}, lists{}, tables{}, nested{}, opaque{}} {
		for _, s := range layoutOf(reflect.TypeOf(state)).slots {
			if want := strings.HasPrefix(s.name, "Own"); (s.shape == nil) != want {
				t.Errorf("%T.%s is opaque: %v", state, s.name, !want)
			}
		}
	}
}

func TestALongStringIsNotKeptTwiceAndAShortOneKeepsNoLargeState(t *testing.T) {
	type texts struct{ Long, Short string }
	state := graph.SplitState(string(jsonx.Must(texts{strings.Repeat("x", 2*smallState), "id"})))
	got, err := Decode[texts](state)
	shares := func(name, value string) bool {
		return unsafe.StringData(value) == unsafe.StringData(state.Field(name)[1:])
	}
	if err != nil || !shares("Long", got.Long) || shares("Short", got.Short) {
		t.Errorf("long is shared: %v, short is: %v, %v", shares("Long", got.Long), shares("Short", got.Short), err)
	}
}

func TestTwoTypesReadOneState(t *testing.T) {
	state := graph.SplitState(`{"V":[1]}`)
	for range 2 {
		ints, _ := Decode[struct{ V []int }](state)
		raw, _ := Decode[struct{ V json.RawMessage }](state)
		if got := fmt.Sprintf("%v %s", ints.V, raw.V); got != "[1] [1]" {
			t.Error(got)
		}
	}
}

func TestAnUntouchedFieldThatCannotBeEncodedFailsBeforeTheNode(t *testing.T) {
	type state struct {
		At    time.Time
		Ratio float64 `json:",string"`
		Own   marked
	}
	for _, text := range []string{`{"At":"2030-01-01T00:00:00+24:00"}`, `{"Ratio":"-Inf"}`, `{"Own":{"N":9223372036854775807}}`} {
		_, err := edit(new(graph.Graph), graph.SplitState(text), func(*state) error { return errors.New("the node ran") })
		if !strings.Contains(fmt.Sprint(err), "the state cannot be encoded") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestACycleFailsItsNode(t *testing.T) {
	_, err := edit(new(graph.Graph), graph.SplitState(`{"Tree":{"Next":{}}}`), func(s *nested) error { s.Tree.Next = s.Tree; return nil })
	if !strings.Contains(fmt.Sprint(err), "the state cannot be encoded") {
		t.Error(err)
	}
}

func TestScalarsAtTheirLimitsAreReadAsWhole(t *testing.T) {
	for _, name := range []string{"Small", "Count", "sum", "k", "text", "Number"} {
		for _, value := range strings.Fields(`127 128 -128 -129 65535 65536 -0 -1 1.0 1e2 9223372036854775807 9223372036854775808 true null "" "1" "x" []`) {
			_, _ = compareTry[scalars](t, new(graph.Graph), graph.SplitState(fmt.Sprintf(`{%q:%s}`, name, value)), 0, 0)
		}
	}
}
