package template

import (
	"maps"
	"math/big"
	"reflect"
	"slices"

	"github.com/itchyny/gojq"
)

// The meter looks between jq's steps, but one step can ask for gigabytes:
// "x" * 2e9, .[5e8] = 1, or tojson of a value whose parts are shared. This file
// puts a check before each step of those kinds.

// slotBytes is the size of one item of a list in memory.
const slotBytes = 16

var guardFunctions = []gojq.CompilerOption{
	gojq.WithFunction("_cairn_sum", 2, 2, operands(func(l, r any) float64 { return size(l) + size(r) })),
	gojq.WithFunction("_cairn_product", 2, 2, operands(productSize)),
	gojq.WithFunction("_cairn_small", 0, 0, func(value any, _ []any) any {
		if err := checkSize(value); err != nil {
			return err
		}
		return value
	}),
	gojq.WithFunction("_cairn_near", 0, 0, func(path any, _ []any) any {
		keys, _ := path.([]any)
		if slices.ContainsFunc(keys, func(key any) bool { return number(key)*slotBytes > MaxBytes }) {
			return ErrTooLarge
		}
		return path
	}),
}

// guardDefinitions are the jq functions that take the place of operators.
var guardDefinitions = map[string]string{
	"_cairn_add":      `def _cairn_add(l; r): _cairn_sum(l; r) | .[0] + .[1];`,
	"_cairn_multiply": `def _cairn_multiply(l; r): _cairn_product(l; r) | .[0] * .[1];`,
	"_cairn_add_to":   `def _cairn_add_to(l; r): r as $r | l |= (_cairn_sum(.; $r) | .[0] + .[1]);`,
	"_cairn_scale":    `def _cairn_scale(l; r): r as $r | l |= (_cairn_product(.; $r) | .[0] * .[1]);`,
	"_cairn_at":       `def _cairn_at(f): (path(f) | _cairn_near) as $p | getpath($p);`,
}

var guardedOperators = map[gojq.Operator]string{
	gojq.OpAdd: "_cairn_add", gojq.OpMul: "_cairn_multiply", gojq.OpUpdateAdd: "_cairn_add_to", gojq.OpUpdateMul: "_cairn_scale",
}

// expanding are the functions that write out their whole input, shared parts and all.
var expanding = []string{"tojson", "tostring", "add", "join", "flatten", "format"}

// guard rewrites a query so that it gives the same results, or a LimitError.
func guard(query *gojq.Query) (*gojq.Query, error) {
	needed := map[string]bool{}
	walk(reflect.ValueOf(query), func(node any) {
		switch node := node.(type) {
		case *gojq.Query:
			if assigns(node.Op) {
				node.Left, needed["_cairn_at"] = call("_cairn_at", node.Left), true
			}
			if name := guardedOperators[node.Op]; name != "" {
				*node, needed[name] = gojq.Query{FuncDefs: node.FuncDefs, Term: call(name, node.Left, node.Right).Term}, true
			}
		case *gojq.String:
			for _, piece := range node.Queries {
				if piece.Term.Type == gojq.TermTypeQuery { // \(…)
					piece.Term.Query = pipe(piece.Term.Query, call("_cairn_small"))
				}
			}
		case *gojq.Term:
			guardTerm(node)
		}
	})
	var prelude string
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		prelude += guardDefinitions[name]
	}
	guarded, err := gojq.Parse(prelude + " .")
	if err == nil {
		guarded.Term = &gojq.Term{Type: gojq.TermTypeQuery, Query: query}
	}
	return guarded, err
}

func guardTerm(t *gojq.Term) {
	switch {
	case t.Func != nil && t.Func.Name == "setpath" && len(t.Func.Args) == 2:
		t.Func.Args[0] = pipe(t.Func.Args[0], call("_cairn_near"))
	case t.Func != nil && slices.Contains(expanding, t.Func.Name), t.Type == gojq.TermTypeFormat && t.Str == nil:
		bare := *t
		bare.SuffixList = nil
		*t = gojq.Term{Type: gojq.TermTypeQuery, Query: pipe(call("_cairn_small"), &gojq.Query{Term: &bare}), SuffixList: t.SuffixList}
	}
}

func call(name string, args ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}}}
}

func pipe(left, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: left, Op: gojq.OpPipe, Right: right}
}

// operands returns a function that gives its two arguments as a list, unless their result would be too large.
func operands(resultSize func(l, r any) float64) func(any, []any) any {
	return func(_ any, args []any) any {
		if resultSize(args[0], args[1]) > MaxBytes {
			return ErrTooLarge
		}
		return []any{args[0], args[1]}
	}
}

// productSize weighs long integers heavily, since they take more than linear time to multiply.
func productSize(l, r any) float64 {
	_, leftLong := l.(*big.Int)
	_, rightLong := r.(*big.Int)
	if leftLong || rightLong {
		return (size(l) + size(r)) * 1024
	}
	return size(l)*number(r) + number(l)*size(r)
}

// size is the bytes that a value takes, without those of its items.
func size(value any) float64 {
	switch v := value.(type) {
	case string:
		return float64(len(v))
	case []any:
		return float64(len(v)) * slotBytes
	case *big.Int:
		return float64(v.BitLen() / 8)
	}
	return 0
}

// number is zero for what is no number.
func number(value any) float64 {
	n, _ := gojq.ToFloat64(value)
	return n
}
