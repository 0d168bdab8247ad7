package template

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

// jq walks a whole string for its length and for each slice or index, which makes
// cutting a text into pieces quadratic. This file answers those from runes.go.

const (
	// longText is the size from which a string is worth an index.
	longText = 1 << 10
	// The steps that the definitions below add, which are not the expression's to pay for.
	// Each must stay under what its definition takes, or a loop would never run out of steps.
	lengthSteps, testSteps, indexSteps, sliceSteps = 16, 17, 41, 54
)

// In path(…) and on the left of an assignment, jq must take the step itself to note it.
// There it refuses to iterate over a list from elsewhere, which leads to the right of //.
var sliceDefinitions = map[string]string{
	"length":         `def _cairn_jq_length: length; def length: _cairn_length($_cairn) | _cairn_jq_length;`,
	"_cairn_is_long": `def _cairn_is_long: _cairn_long($_cairn);`,
	"_cairn_index": `def _cairn_index($i; f): f |
		if _cairn_long_index($_cairn) then _cairn_character($_cairn; $i)[]? // .[$i] else .[$i] end;`,
	"_cairn_slice": `def _cairn_slice($from; $to; f): f |
		if _cairn_long_slice($_cairn) then _cairn_cut($_cairn; $from; $to)[]? // .[$from:$to] else .[$from:$to] end;`,
}

var sliceFunctions = []gojq.CompilerOption{
	gojq.WithFunction("_cairn_length", 1, 1, func(value any, args []any) any {
		m := args[0].(*meter)
		if m.steps -= lengthSteps; len(asString(value)) < longText {
			return value
		}
		return m.texts.find(asString(value)).length // which is its own length
	}),
	gojq.WithFunction("_cairn_long", 1, 1, isLong(testSteps)),
	gojq.WithFunction("_cairn_long_index", 1, 1, isLong(indexSteps)),
	gojq.WithFunction("_cairn_long_slice", 1, 1, isLong(sliceSteps)),
	gojq.WithFunction("_cairn_character", 2, 2, character),
	gojq.WithFunction("_cairn_cut", 3, 3, cut),
	gojq.WithFunction("_cairn_up_to", 1, 1, upTo),
}

// upTo drops what follows the first match, all of which jq's index would check for UTF-8.
func upTo(value any, args []any) any {
	text, sought := asString(value), asString(args[0])
	if len(text) < longText || strings.ContainsRune(sought, utf8.RuneError) { // which matches any byte that is no text
		return value
	}
	if i := strings.Index(text, sought); i >= 0 {
		return text[:i+len(sought)]
	}
	return value
}

func isLong(steps int) func(any, []any) any {
	return func(value any, args []any) any {
		args[0].(*meter).steps -= steps
		return len(asString(value)) >= longText
	}
}

// character gives a list of its one result, or else leaves the step to jq, as cut does.
func character(value any, args []any) any {
	i, ok := gojq.ToInt(args[1])
	text := args[0].(*meter).texts.find(asString(value))
	if i < 0 {
		i += text.length
	}
	if !ok || i < 0 || i >= text.length {
		return []any{}
	}
	return []any{string([]rune(text.slice(i, i+1)))} // with U+FFFD for a byte that is no text
}

func cut(value any, args []any) any {
	text := args[0].(*meter).texts.find(asString(value))
	length := float64(text.length)
	from, fromOK := bound(args[1], 0)
	to, toOK := bound(args[2], length)
	if !fromOK || !toOK {
		return []any{}
	}
	if from = math.Floor(from); from < 0 {
		from += length
	}
	if to < 0 {
		to = math.Ceil(to) + length
	}
	from = min(max(from, 0), length)
	return []any{text.slice(int(from), int(min(max(math.Ceil(to), from), length)))}
}

func bound(value any, open float64) (float64, bool) {
	if value == nil {
		return open, true
	}
	n, ok := gojq.ToFloat64(value)
	return n, ok && !math.IsNaN(n)
}

// routeIndexes turns a term's slices and indexes into calls, and notes their names in needed.
func routeIndexes(t *gojq.Term, needed map[string]bool) {
	routed := func(index *gojq.Index, of *gojq.Term) *gojq.Term {
		null := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeNull}}
		name, args := "_cairn_index", []*gojq.Query{index.Start}
		if index.IsSlice {
			name, args = "_cairn_slice", []*gojq.Query{cmp.Or(index.Start, null), cmp.Or(index.End, null)}
		}
		needed[name] = true
		if !isLiteral(index.Start) || !isLiteral(index.End) {
			return call(name, append(args, &gojq.Query{Term: of})...).Term
		}
		// jq has one quick step for the likes of .[0], which lists and short strings keep.
		needed["_cairn_is_long"] = true
		choice := &gojq.Term{Type: gojq.TermTypeIf, If: &gojq.If{
			Cond: call("_cairn_is_long"), Then: call(name, append(args, &gojq.Query{Term: identity()})...),
			Else: &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIndex, Index: index}},
		}}
		return &gojq.Term{Type: gojq.TermTypeQuery, Query: pipe(&gojq.Query{Term: of}, &gojq.Query{Term: choice})}
	}
	suffixes, base := t.SuffixList, *t
	base.SuffixList = nil
	done := &base
	if t.Type == gojq.TermTypeIndex && mayIndexText(t.Index) {
		done = routed(t.Index, identity())
	}
	for ; len(suffixes) > 0; suffixes = suffixes[1:] {
		switch s := suffixes[0]; {
		case !mayIndexText(s.Index):
			done.SuffixList = append(done.SuffixList, s)
		case len(suffixes) > 1 && suffixes[1].Optional: // jq reads a[i]? as a | .[i]?
			last := routed(s.Index, identity())
			last.SuffixList, suffixes = slices.Clone(suffixes[1:2]), suffixes[1:]
			done = &gojq.Term{Type: gojq.TermTypeQuery, Query: pipe(&gojq.Query{Term: done}, &gojq.Query{Term: last})}
		default:
			done = routed(s.Index, done)
		}
	}
	*t = *done
}

func mayIndexText(index *gojq.Index) bool {
	return index != nil && (index.IsSlice || index.Start != nil)
}

// isLiteral reports whether a bound is left out, or is a number such as 1 or -1.
func isLiteral(q *gojq.Query) bool {
	if q == nil {
		return true
	}
	t := q.Term
	if t != nil && t.Unary != nil && t.SuffixList == nil {
		t = t.Unary.Term
	}
	return t != nil && t.Type == gojq.TermTypeNumber && t.SuffixList == nil
}

func identity() *gojq.Term { return &gojq.Term{Type: gojq.TermTypeIdentity} }
