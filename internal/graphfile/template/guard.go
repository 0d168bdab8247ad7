package template

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/cairn/cairn/internal/jsonx"
)

// The meter looks between jq's steps, but one step can ask for gigabytes:
// "x" * 2e9, .[5e8] = 1, or tojson of a value whose parts are shared. This file
// puts a check before each step of those kinds. The same rewriting brings in decimal.go, and keeps null out of text.

// ErrNullInText is the error for a null, most often a missing field, that jq would write as "null".
var ErrNullInText = errors.New("puts null into text")

// slotBytes is the size of one item of a list in memory.
const slotBytes = 16

var guardFunctions = []gojq.CompilerOption{
	gojq.WithFunction("_cairn_add_operands", 2, 2, operands(gojq.OpAdd)),
	gojq.WithFunction("_cairn_subtract_operands", 2, 2, operands(gojq.OpSub)),
	gojq.WithFunction("_cairn_multiply_operands", 2, 2, operands(gojq.OpMul)),
	gojq.WithFunction("_cairn_divide_operands", 2, 2, operands(gojq.OpDiv)),
	gojq.WithFunction("_cairn_present", 0, 0, func(value any, _ []any) any {
		if value == nil {
			return ErrNullInText
		}
		return value
	}),
	gojq.WithFunction("_cairn_small", 0, 0, func(value any, _ []any) any {
		if err := checkSize(value); err != nil {
			return err
		}
		return value
	}),
	gojq.WithFunction("_cairn_text", 0, 0, func(value any, _ []any) any {
		if !jsonx.IsText(value) {
			return errors.New("it would alter a string that is not UTF-8 text")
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

// guardDefinitions are the jq functions that a guarded query may call, by name.
var guardDefinitions = definitions()

// guardedOperators names the function that takes the place of each operator.
var guardedOperators = map[gojq.Operator]string{
	gojq.OpAdd: "_cairn_add", gojq.OpUpdateAdd: "_cairn_add_to", gojq.OpSub: "_cairn_subtract", gojq.OpUpdateSub: "_cairn_subtract_to",
	gojq.OpMul: "_cairn_multiply", gojq.OpUpdateMul: "_cairn_multiply_to", gojq.OpDiv: "_cairn_divide", gojq.OpUpdateDiv: "_cairn_divide_to",
}

func definitions() map[string]string {
	all := maps.Clone(decimalDefinitions)
	all["_cairn_at"] = `def _cairn_at(f): (path(f) | _cairn_near) as $p | getpath($p);`
	for _, op := range []gojq.Operator{gojq.OpAdd, gojq.OpSub, gojq.OpMul, gojq.OpDiv} {
		name, apply := guardedOperators[op], fmt.Sprintf("if length == 1 then .[0] else .[0] %s .[1] end", op)
		all[name] = fmt.Sprintf(`def %s(l; r): %[1]s_operands(l; r) | %s;`, name, apply)
		all[name+"_to"] = fmt.Sprintf(`def %s_to(l; r): r as $r | l |= (%[1]s_operands(.; $r) | %s);`, name, apply)
	}
	return all
}

// expanding are the functions that write out their whole input, shared parts and all, as some of mending do too.
var expanding = []string{"add", "join", "flatten", "format"}

// mending are the functions that put U+FFFD for a byte that is no text.
var mending = []string{"tojson", "tostring", "explode", "ascii_downcase", "ascii_upcase"}

// guard returns the query with its checks and its exact arithmetic.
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
					piece.Term.Query = pipe(piece.Term.Query, beforeFormat(node.Format))
				}
			}
		case *gojq.Term:
			if node.Func != nil && decimalDefinitions[node.Func.Name] != "" {
				needed[node.Func.Name] = true
			}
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
	case t.Func != nil && slices.Contains(mending, t.Func.Name):
		precede(t, pipe(call("_cairn_small"), call("_cairn_text")))
	case t.Func != nil && slices.Contains(expanding, t.Func.Name):
		precede(t, call("_cairn_small"))
	case t.Type == gojq.TermTypeFormat && t.Str == nil:
		precede(t, beforeFormat(t.Format))
	case t.Type == gojq.TermTypeNumber:
		keepDigits(t)
	}
}

func precede(t *gojq.Term, check *gojq.Query) {
	bare := *t
	bare.SuffixList = nil
	*t = gojq.Term{Type: gojq.TermTypeQuery, Query: pipe(check, &gojq.Query{Term: &bare}), SuffixList: t.SuffixList}
}

// beforeFormat checks a value that is about to become text. Only JSON has a word for null.
func beforeFormat(format string) *gojq.Query {
	if format == "@json" {
		return pipe(call("_cairn_small"), call("_cairn_text"))
	}
	return pipe(call("_cairn_present"), call("_cairn_small"))
}

func call(name string, args ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}}}
}

func pipe(left, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: left, Op: gojq.OpPipe, Right: right}
}

// operands returns a function that gives a list of the operator's exact result, or else of its two arguments.
func operands(op gojq.Operator) func(any, []any) any {
	return func(_ any, args []any) any {
		l, r := args[0], args[1]
		if op == gojq.OpAdd && size(l)+size(r) > MaxBytes || op == gojq.OpMul && productSize(l, r) > MaxBytes {
			return ErrTooLarge
		}
		result, err := exactly(op, l, r)
		if err != nil {
			return err
		} else if result != nil {
			return []any{result}
		}
		return []any{l, r}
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
