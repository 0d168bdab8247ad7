package template

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// jq computes with floats, in which 19.99 * 100 is 1998.9999999999998. This file does its
// arithmetic on fractions. Each function gives a list of its one result, or else leaves the step to jq.

const (
	maxDigits = 4000
	// A float with no more digits than this stands for that decimal, as 0.19 in the source and pow(10; 2) do.
	// A longer one has been rounded already, like 100 / 3, and stays a float so that its error does not come to light.
	trustedDigits = 12
)

var errTooManyDigits = LimitError(fmt.Sprintf("it computes with a number over the limit of %d digits", maxDigits))

var decimalFunctions = []gojq.CompilerOption{
	gojq.WithFunction("_cairn_number", 1, 1, func(_ any, args []any) any { return json.Number(Text(args[0])) }),
	gojq.WithFunction("_cairn_total", 0, 0, total),
	gojq.WithFunction("_cairn_parse", 0, 0, parse),
	gojq.WithFunction("_cairn_whole", 1, 1, whole),
}

// decimalDefinitions take the place of jq's functions of the same names.
var decimalDefinitions = map[string]string{
	"add":      `def _cairn_jq_add: _cairn_summable | add; def add: _cairn_total[] // _cairn_jq_add; def add(f): [f] | add;`,
	"tonumber": `def _cairn_jq_tonumber: tonumber; def tonumber: _cairn_parse[] // _cairn_jq_tonumber;`,
	"floor":    rounding("floor"), "ceil": rounding("ceil"), "round": rounding("round"), "trunc": rounding("trunc"),
}

func rounding(name string) string {
	return fmt.Sprintf(`def _cairn_jq_%s: %[1]s; def %[1]s: _cairn_whole(%[1]q)[] // _cairn_jq_%[1]s;`, name)
}

// keepDigits makes a long number in the source a decimal, which jq's compiler would round.
func keepDigits(t *gojq.Term) {
	if (len(t.Number) > trustedDigits || strings.ContainsAny(t.Number, "eE")) && !isInteger(json.Number(t.Number)) && json.Valid([]byte(t.Number)) {
		digits := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeString, Str: &gojq.String{Str: t.Number}}}
		t.Type, t.Func, t.Number = gojq.TermTypeFunc, call("_cairn_number", digits).Term.Func, ""
	}
}

func isInteger(value any) bool {
	switch v := value.(type) {
	case int, *big.Int:
		return true
	case json.Number:
		return !strings.ContainsAny(string(v), ".eE")
	}
	return false
}

// fraction returns nil for what is no number, or is not known exactly.
func fraction(value any) (*big.Rat, error) {
	var text string
	switch v := value.(type) {
	case int:
		return big.NewRat(int64(v), 1), nil
	case *big.Int:
		text = v.String()
	case json.Number:
		text = string(v)
	case float64:
		text = strconv.FormatFloat(v, 'e', -1, 64)
		digits := strings.IndexByte(strings.TrimPrefix(text, "-"), 'e') - len(".")
		if safeInteger := v == math.Trunc(v) && math.Abs(v) <= 1<<53; digits > trustedDigits && !safeInteger {
			return nil, nil
		}
	default:
		return nil, nil
	}
	digits := len(text)
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, _ := strconv.ParseInt(text[i+1:], 10, 31) // out of range gives the extreme, which is refused below
		digits += int(max(exponent, -exponent))
	}
	if digits > maxDigits {
		return nil, errTooManyDigits
	}
	f, _ := new(big.Rat).SetString(text) // nil for NaN and the infinities
	return f, nil
}

// asNumber is a fraction as a decimal, or as the nearest float if it has none.
func asNumber(f *big.Rat) any {
	if f.IsInt() && f.Num().IsInt64() {
		return int(f.Num().Int64())
	}
	if places, finite := f.FloatPrec(); finite {
		return json.Number(f.FloatString(places))
	}
	nearest, _ := f.Float64()
	return nearest
}

// exactly returns the result of an operator, or nil if jq is to work it out.
func exactly(op gojq.Operator, left, right any) (any, error) {
	if op != gojq.OpDiv && isInteger(left) && isInteger(right) {
		return nil, nil // which jq does exactly, and faster
	}
	l, err := fraction(left)
	if l == nil {
		return nil, err
	}
	r, err := fraction(right)
	switch {
	case r == nil, op == gojq.OpDiv && r.Sign() == 0:
		return nil, err
	case op == gojq.OpAdd:
		return asNumber(l.Add(l, r)), nil
	case op == gojq.OpSub:
		return asNumber(l.Sub(l, r)), nil
	case op == gojq.OpMul:
		return asNumber(l.Mul(l, r)), nil
	}
	return asNumber(l.Quo(l, r)), nil
}

func total(value any, _ []any) any {
	sum, counted := new(big.Rat), false
	for _, item := range items(value) {
		f, err := fraction(item)
		switch {
		case err != nil:
			return err
		case f != nil:
			sum, counted = sum.Add(sum, f), true
		case item != nil:
			return []any{}
		}
	}
	if !counted {
		return []any{}
	}
	return []any{asNumber(sum)}
}

func parse(value any, _ []any) any {
	text, _ := value.(string)
	if !json.Valid([]byte(text)) || strings.Trim(text, "0123456789+-.eE") != "" {
		return []any{}
	}
	f, err := fraction(json.Number(text))
	if err != nil {
		return err
	}
	return []any{asNumber(f)}
}

// whole rounds in the way that its argument names.
func whole(value any, args []any) any {
	f, err := fraction(value)
	if err != nil {
		return err
	} else if f == nil {
		return []any{}
	}
	n, rest := new(big.Int).QuoRem(f.Num(), f.Denom(), new(big.Int))
	sign := rest.Sign()
	halfOrMore := rest.Lsh(rest, 1).CmpAbs(f.Denom()) >= 0
	if way := args[0]; way == "floor" && sign < 0 || way == "ceil" && sign > 0 || way == "round" && halfOrMore {
		n.Add(n, big.NewInt(int64(sign)))
	}
	return []any{asNumber(f.SetInt(n))}
}
