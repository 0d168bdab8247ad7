package typed

import (
	"encoding/json"
	"reflect"

	"github.com/cairn/cairn/internal/graph"
)

// Readable decodes what it can of a state that does not fit S, twice. Where nothing could be read, blank has zeros and filled
// has other values. So whatever comes out the same from both rests only on what was read.
func Readable[S any](state *graph.State) (blank, filled S) {
	fill(reflect.ValueOf(&filled).Elem(), 0)
	_, _ = json.Unmarshal(state.JSON(), &blank), json.Unmarshal(state.JSON(), &filled) // each goes on past a field of the wrong type
	return blank, filled
}

func fill(v reflect.Value, depth int) {
	const deepest = 4 // a type may point to itself
	switch {
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, depth)
		}
	case !v.CanSet():
	case v.Kind() == reflect.Pointer && depth < deepest:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth+1)
	case v.Kind() == reflect.String:
		v.SetString("?")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(1)
	}
}
