package typed

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

type (
	word    string
	scalars struct {
		Text    string `json:"text"`
		Upper   string `json:"TEXT,omitempty"`
		Word    word   `json:"a <word>,omitzero"`
		Quoted  string `json:"é,string"`
		Dash    int    `json:"-,"` //nolint:staticcheck // the name is "-"
		Sum     int    `json:"sum,omitempty"`
		Small   int8
		Count   uint16      `json:",omitzero"`
		ID      int64       `json:"id,string,omitempty"`
		Flag    bool        `json:"k,omitempty"`
		Float   float64     `json:",omitempty"`
		Single  float32     `json:",omitzero"`
		Ratio   float64     `json:",string"`
		Number  json.Number `json:",omitempty"`
		At      time.Time   `json:",omitzero"`
		Skipped []int       `json:"-"`
	}
	line struct {
		ID   int      `json:"id"`
		Note string   `json:"note,omitempty"`
		Tags []string `json:"tags,omitzero"`
	}
	lists struct {
		Lines, Done []line
		Pointers    []*line   `json:",omitempty"`
		Grid        [][]int   `json:",omitzero"`
		Pair        [2][]bool `json:",omitzero"`
		Floats      []float64
		Bytes       []byte
		Raw         json.RawMessage `json:",omitempty"`
		Untyped     []any
	}
	tables struct {
		Texts   map[string]string
		Lines   map[word]line    `json:",omitempty"`
		Lists   map[int][]string `json:",omitzero"`
		Deep    map[string]map[string]*int
		Times   map[string]time.Time
		Untyped map[string]any
		Anys    map[word]any
	}
	inner struct{ List []int }
	tree  struct {
		Next *tree  `json:",omitempty"`
		Kids []tree `json:",omitempty"`
		Any  any
	}
	nested struct {
		Tree   *tree
		Line   line `json:",omitzero"`
		Twice  **string
		Quoted *int `json:",string"`
		Any    any  `json:",omitempty"`
		Empty  struct{}
		Embeds struct {
			inner
			*Exported
		}
		Hides struct {
			N       int
			Skipped int `json:"-"`
			_       func()
		} `json:",omitzero"`
	}
	Exported struct{ At *time.Time }
	opaque   struct {
		OwnCount marked
		OwnList  []marked `json:",omitempty"`
		OwnBig   *big.Int
		OwnKeys  map[netip.Addr]int
		OwnZero  odd    `json:",omitzero"`
		OwnFunc  func() `json:",omitzero"`
		Plain    []string
	}
	// marked changes when it is encoded, and refuses one value.
	marked struct {
		N       int
		encoded bool
	}
	odd int
)

func (c *marked) MarshalJSON() ([]byte, error) {
	if c.encoded = true; c.N == math.MaxInt64 {
		return nil, errors.New("too many")
	}
	return json.Marshal(map[string]int{"N": c.N})
}

func (c *marked) UnmarshalJSON(data []byte) error {
	var plain struct{ N int }
	err := json.Unmarshal(data, &plain)
	c.N = plain.N
	return err
}

func (o odd) IsZero() bool { return o%2 == 1 }

type random struct{ *rand.Rand }

func oneOf[T any](r random, values ...T) T { return values[r.IntN(len(values))] }

// rarely is for values that fail a step, which would otherwise hide all else.
func rarely[T any](r random, rare, usual T) T {
	if r.IntN(25) == 0 {
		return rare
	}
	return usual
}

func (r random) text() string {
	return rarely(r, "caf\xe9", oneOf(r, "", "a", "b", "A", "<&>", "é🪨", "\"\\\n", "\u2028\x7f", "\ufffd", `\ufffd`, strings.Repeat("x", shortText)))
}

// mutate changes some parts of a value, mostly in place.
func (r random) mutate(v reflect.Value, depth int) {
	if depth > 0 && v.CanSet() && r.IntN(8) == 0 || depth > 6 {
		if v.CanSet() {
			v.SetZero()
		}
		return
	}
	switch t := v.Type(); {
	case t == timeType:
		v.Set(reflect.ValueOf(time.Date(rarely(r, 10_000, 2030), 1, 1, r.IntN(2), 0, 0, 0, oneOf(r, time.UTC, time.FixedZone("", 3600)))))
	case t == numberType:
		v.SetString(rarely(r, "x", oneOf(r, "0", "0.10", "1e400", "9007199254740993")))
	case t == rawType && v.Len() > 0 && r.IntN(2) == 0:
		v.Index(v.Len() / 2).SetUint('1')
	case t == rawType:
		v.SetBytes([]byte(rarely(r, "{", oneOf(r, "null", "[ 2 ]", `{"a":0.10}`, `"\ufffd"`))))
	case t == reflect.TypeFor[big.Int]():
		v.Addr().Interface().(*big.Int).SetInt64(r.Int64())
	case t.Kind() == reflect.String:
		v.SetString(r.text())
	case t.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.CanInt():
		v.SetInt(rarely(r, math.MaxInt64, r.Int64N(7)-3))
	case v.CanUint():
		v.SetUint(r.Uint64N(300))
	case v.CanFloat():
		v.SetFloat(rarely(r, math.NaN(), oneOf(r, 0, math.Copysign(0, -1), 0.1, 1e21, 3)))
	case t.Kind() == reflect.Struct:
		for f, field := range v.Fields() {
			if (f.IsExported() || f.Anonymous) && r.IntN(v.NumField()) < 2 {
				r.mutate(field, depth+1)
			}
		}
	case t.Kind() == reflect.Array:
		r.mutate(v.Index(r.IntN(v.Len())), depth+1)
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
		}
		r.mutate(v.Elem(), depth+1)
	case t.Kind() == reflect.Slice:
		r.mutateSlice(v, depth)
	case t.Kind() == reflect.Func:
	case t.Kind() == reflect.Map:
		r.mutateMap(v, depth)
	default:
		if v.IsNil() || r.IntN(4) == 0 {
			v.Set(reflect.ValueOf(oneOf[any](r, "", 1.5, true, json.Number("1"), []any(nil), []any{}, map[string]any(nil), map[string]any{}, line{})))
		}
		held := reflect.New(v.Elem().Type()).Elem()
		held.Set(v.Elem())
		r.mutate(held, depth+1)
		v.Set(held)
	}
}

func (r random) mutateSlice(v reflect.Value, depth int) {
	switch n, choice := v.Len(), r.IntN(8); {
	case choice == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case n == 0 || choice < 3:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		r.mutate(v.Index(n), depth+1)
	case choice == 3:
		reflect.Swapper(v.Interface())(0, n-1)
	case choice == 4:
		v.Set(v.Slice(1, n))
	default:
		r.mutate(v.Index(r.IntN(n)), depth+1)
	}
}

func (r random) mutateMap(v reflect.Value, depth int) {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for range r.IntN(3) {
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if key.Kind() == reflect.String {
			key.SetString(rarely(r, "\xff", oneOf(r, "a", "b", "c")))
		} else if key.CanInt() {
			key.SetInt(r.Int64N(3))
		}
		if old := v.MapIndex(key); old.IsValid() {
			item.Set(old)
		}
		r.mutate(item, depth+1)
		v.SetMapIndex(key, oneOf(r, item, item, item, reflect.Value{}))
	}
}

// randomState is an S as another release, or a careless producer, might have stored it.
func randomState[S any](r random) *graph.State {
	var value S
	encoded := "{}"
	for range 12 {
		r.mutate(reflect.ValueOf(&value).Elem(), 0)
		if next, err := StateText(&value); err == nil {
			encoded = next
		}
		value, _ = DecodeValue[S]("", []byte(encoded))
	}
	return graph.SplitState(string(jsonx.Must(r.disturb(jsonx.Value(encoded)))))
}

func (r random) disturb(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = r.disturb(v[i])
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			switch v[key] = r.disturb(v[key]); r.IntN(100) {
			case 0:
				v[oneOf(r, strings.ToUpper(key), strings.ToLower(key), "\u212a")] = v[key] // the Kelvin sign folds to k
			case 1, 2, 3, 4:
				delete(v, key)
			}
		}
		if _, isLine := v["id"]; isLine && r.IntN(2) == 0 || r.IntN(20) == 0 {
			v["unknown"] = json.Number("0.10")
		}
	}
	if _, isObject := value.(map[string]any); !isObject && r.IntN(60) == 0 {
		return json.RawMessage(oneOf(r, "null", "null", "-0", "1.0", "70000", "true", `"\u0061"`, `"\ud83d"`, `"1"`, "[]", "{}"))
	}
	return value
}
