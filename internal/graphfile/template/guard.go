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
// puts a check before each step of those kinds. The same rewriting brings in decimal.go and slice.go, and keeps null out of text.

// ErrNullInText is the error for a null, most often a missing field, that jq would write as "null".
var ErrNullInText = errors.New("puts null into text")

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
	gojq.WithFunction("_cairn_small", 0, 1, func(value any, format []any) any {
		var err error
		if len(format) == 0 {
			_, err = written(value, nil)
		} else {
			err = checkFormatted(value, asString(format[0]))
		}
		if err != nil {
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
	gojq.WithFunction("_cairn_near", 1, 1, func(value any, path []any) any { return within(pathCost(value, path[0]), path[0]) }),
	gojq.WithFunction("_cairn_fits", 1, 3, func(value any, args []any) any {
		return within(costly[asString(args[0])].cost(value, args[1:]), value)
	}),
	gojq.WithFunction("_cairn_summable", 0, 0, func(value any, _ []any) any { return within(sumCost(value), value) }),
	gojq.WithFunction("_cairn_concat", 2, 2, func(_ any, args []any) any {
		if size(args[0])+size(args[1]) > MaxBytes {
			return ErrTooLarge
		}
		return asString(args[0]) + asString(args[1])
	}),
	// A tally adds up the size of its input and of each value that is counted.
	gojq.WithFunction("_cairn_tally", 0, 0, func(value any, _ []any) any { return new(size(value)) }),
	gojq.WithFunction("_cairn_count", 1, 1, func(value any, args []any) any {
		tally := args[0].(*float64)
		*tally += size(value)
		return within(*tally, value)
	}),
}

// within passes a value on, unless the step that it is for takes too many bytes.
func within(bytes float64, value any) any {
	if bytes > MaxBytes {
		return ErrTooLarge
	}
	return value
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
	maps.Copy(all, sliceDefinitions)
	for name := range costly {
		all[name] = costDefinitions(name)
	}
	all["index"] += `def _cairn_whole_index(a): index(a); def index($a): _cairn_up_to($a) | _cairn_whole_index($a);`
	all["_cairn_at"] = `def _cairn_at(f): _cairn_near(path(f)) as $p | getpath($p);`
	// These call jq's own setpath and tostring.
	all["pick"] = `def pick(f): . as $v | reduce path(f) as $p (null; setpath(_cairn_near($p); $v | getpath($p)));`
	all["fromstream"] = `def _cairn_jq_fromstream(f): fromstream(f); def fromstream(f): _cairn_jq_fromstream(f | _cairn_near(.[0]? // null) as $p | .);`
	all["INDEX"] = `def _cairn_jq_INDEX(s; f): INDEX(s; f); def INDEX(s; f): _cairn_jq_INDEX(s; f | _cairn_small("text")); def INDEX(f): INDEX(.[]; f);`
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
			guardString(node)
		case *gojq.Term:
			if node.Func != nil && guardDefinitions[node.Func.Name] != "" {
				needed[node.Func.Name] = true
			}
			guardTerm(node)
			routeIndexes(node, needed)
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

// guardString checks each \(…), and then their sum.
func guardString(s *gojq.String) {
	var sum *gojq.Query
	holes := 0
	for _, piece := range s.Queries {
		if piece.Term.Type == gojq.TermTypeQuery {
			holes++
			piece.Term.Query = pipe(piece.Term.Query, beforeFormat(s.Format))
			piece = quote(&gojq.String{Format: s.Format, Queries: []*gojq.Query{piece}})
		}
		if sum != nil {
			piece = call("_cairn_concat", sum, piece)
		}
		sum = piece
	}
	if holes > 1 {
		s.Format, s.Queries = "", []*gojq.Query{sum}
	}
}

func guardTerm(t *gojq.Term) {
	switch {
	case t.Func != nil && t.Func.Name == "setpath" && len(t.Func.Args) == 2:
		t.Func.Args[0] = call("_cairn_near", t.Func.Args[0])
	case t.Func != nil && slices.Contains(mending, t.Func.Name):
		format := "@text"
		if t.Func.Name == "tojson" {
			format = "@json"
		}
		precede(t, pipe(small(format), call("_cairn_text")))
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
		return pipe(small(format), call("_cairn_text"))
	}
	return pipe(call("_cairn_present"), small(format))
}

func small(format string) *gojq.Query { return call("_cairn_small", quote(&gojq.String{Str: format})) }

func quote(s *gojq.String) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeString, Str: s}}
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
		if op == gojq.OpAdd && size(l)+size(r) > MaxBytes || op == gojq.OpMul && productSize(l, r) > MaxBytes ||
			op == gojq.OpDiv && splitCost(l, args[1:]) > MaxBytes {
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
	return size(l)*number(r) + number(l)*size(r) + mergeCost(l, r, 0)
}

// size is the bytes that a value takes, without those of its items.
func size(value any) float64 {
	switch v := value.(type) {
	case string:
		return float64(len(v))
	case []any:
		return float64(len(v)) * slotBytes
	case map[string]any:
		return float64(len(v)) * fieldBytes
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
