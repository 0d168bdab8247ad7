package graph

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/jsonx"
)

// value is JSON whose members keep their order and their spelling.
type value struct {
	text  string // of a scalar
	kind  byte
	keys  []string
	inner []*value
}

var keys = []string{`"a"`, `"\u0061"`, `"b"`, `"B"`, `"é"`, `"x\"y"`, `"0"`, `""`, `"list"`, `"long name"`}

func randomValue(r *rand.Rand, depth int) *value {
	if depth == 0 || r.IntN(4) == 0 {
		scalars := []string{"null", "true", "1", "1.10", "12345678901234567890123", `"\\"`, `"` + strings.Repeat(`é\n`, r.IntN(80)) + `"`}
		return &value{text: scalars[min(r.IntN(10), len(scalars)-1)]}
	}
	v := &value{kind: "[{"[r.IntN(2)]}
	for _, i := range r.Perm(len(keys))[:r.IntN(7)] {
		v.keys, v.inner = append(v.keys, keys[i]), append(v.inner, randomValue(r, depth-1))
	}
	return v
}

func (v *value) String() string {
	var parts []string
	for i, inner := range v.inner {
		if parts = append(parts, inner.String()); v.kind == '{' {
			parts[i] = v.keys[i] + ":" + parts[i]
		}
	}
	if v.kind == 0 {
		return v.text
	}
	return string(v.kind) + strings.Join(parts, ",") + string(v.kind+2)
}

func (v *value) mutate(r *rand.Rand) {
	at := r.IntN(len(v.inner) + 1)
	switch choice := r.IntN(8); {
	case strings.HasPrefix(v.text, `"`) && choice < 6:
		v.text = v.text[:len(v.text)-1] + `\"more"`
	case v.kind == 0 || choice == 0 && at == 0:
		*v = *randomValue(r, 2)
	case choice < 3 || at == len(v.inner):
		v.keys, v.inner = slices.Insert(v.keys, at, keys[r.IntN(len(keys))]), slices.Insert(v.inner, at, randomValue(r, 1))
	case choice == 3:
		v.keys, v.inner = slices.Delete(v.keys, at, at+1), slices.Delete(v.inner, at, at+1)
	default:
		v.inner[at].mutate(r)
	}
}

// A request is made from the state's text, so a replay of the log must give the same text, not only the same value.
func TestChangesGiveExactlyTheNewText(t *testing.T) {
	ops := map[Op]int{}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		v := randomValue(r, 3)
		first := SplitState(`{"f":` + v.String() + `}`)
		var log []Write
		for range 12 {
			was := v.String()
			for range 1 + r.IntN(2) {
				v.mutate(r)
			}
			writes, found := Changes("f", was, v.String(), seed%2 == 0)
			if !found {
				writes = []Write{{Field: "f", Op: Set, Value: []byte(v.String())}}
			}
			var stored []Write
			if err := json.Unmarshal(jsonx.Must(writes), &stored); err != nil {
				t.Fatal(err)
			}
			for _, w := range stored {
				if ops[w.Op]++; seed%2 == 1 && (w.Op == Splice || slices.ContainsFunc(w.At, func(step json.RawMessage) bool { return step[0] != '"' })) {
					t.Fatalf("seed %d: a write names a place in a list: %s", seed, jsonx.Must(w))
				}
			}
			log = append(log, stored...)
			if got, err := first.Apply(log); err != nil || got.Field("f") != v.String() {
				t.Fatalf("seed %d: from %s\nthe writes %s\ngive %v (%v)\nwant %s", seed, was, jsonx.Must(writes), got, err, v)
			}
		}
	}
	if min(ops[Set], ops[Delete], ops[Append], ops[Extend], ops[Splice]) < 20 {
		t.Errorf("the seeds made too few of some operation: %v", ops)
	}
}

func TestAWriteAtAPathFindsAFieldThatTheInputSpeltOtherwise(t *testing.T) {
	got, err := SplitState(`{"ITEMS":[{"n":1}]}`).Apply([]Write{{Field: "items", Op: Set, At: []json.RawMessage{[]byte("0"), []byte(`"n"`)}, Value: []byte("2")}})
	if err != nil || string(got.JSON()) != `{"ITEMS":[{"n":2}]}` {
		t.Errorf("got %v, %v", got, err)
	}
}

func BenchmarkFoldingANestedList(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			log := slices.Repeat([]Write{{Field: "f", Op: Append, At: []json.RawMessage{[]byte(`"list"`)}, Value: []byte(`["a message"]`)}}, n)
			for b.Loop() {
				if _, err := SplitState("{}").Apply(log); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
