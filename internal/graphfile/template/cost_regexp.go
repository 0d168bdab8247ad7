package template

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// jq finds all the matches of a regular expression in one step, even for first(scan(…)).

const (
	// placeBytes is for where one match is, and the piece of text before it.
	placeBytes = 128
	// instructionBytes is for one instruction of a regular expression, which jq parses and compiles twice.
	instructionBytes = 256
	mostRepeats      = 1000 // Go's limit on x{n}, nested ones multiplied
)

func testCost(_ any, args []any) float64 {
	pattern, _ := patternOf(args)
	return patternCost(pattern)
}

func piecesCost(input any, args []any) float64 {
	return matchesCost(input, args, "g", placeBytes, itemBytes)
}

func matchCost(flags string) cost {
	return func(input any, args []any) float64 {
		return matchesCost(input, args, flags, objectBytes+2*itemBytes, objectBytes+2*itemBytes)
	}
}

func replaceCost(flags string) cost {
	return func(input any, args []any) float64 {
		each := float64(placeBytes + itemBytes)
		if pattern, _ := patternOf(args); strings.Contains(pattern, "?<") || strings.Contains(pattern, "?P<") {
			each += objectBytes // of the named groups
		}
		return matchesCost(input, args, flags, each, itemBytes)
	}
}

// patternOf reads the arguments (pattern), (pattern; flags) and ([pattern, flags]).
func patternOf(args []any) (pattern, flags string) {
	if list, ok := args[0].([]any); ok && len(list) > 0 {
		args = list
	}
	if len(args) > 1 {
		flags = asString(args[1])
	}
	return asString(args[0]), flags
}

// matchesCost searches only a text that is long enough to hold too many matches.
func matchesCost(input any, args []any, implied string, perMatch, perGroup float64) float64 {
	pattern, flags := patternOf(args)
	compiled, most := patternCost(pattern), (size(input)+1)*(perMatch+perGroup*float64(strings.Count(pattern, "(")))
	if compiled > MaxBytes || most <= MaxBytes || !strings.Contains(flags+implied, "g") {
		return compiled
	}
	if strings.Contains(flags, "i") {
		pattern = "(?i)" + pattern
	}
	if strings.Contains(flags, "m") {
		pattern = "(?s)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return 0 // jq has the words for that
	}
	each := perMatch + perGroup*float64(re.NumSubexp())
	return each * float64(len(re.FindAllStringIndex(asString(input), int(MaxBytes/each)+1)))
}

func patternCost(pattern string) float64 {
	bytes := float64(len(pattern)) * instructionBytes
	if bytes > MaxBytes || bytes*mostRepeats <= MaxBytes || !strings.Contains(pattern, "{") {
		return bytes
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	return instructions(tree) * instructionBytes
}

func instructions(re *syntax.Regexp) (n float64) {
	if re.Op == syntax.OpLiteral {
		return float64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	return 1 + n*float64(max(re.Min, re.Max, 1))
}
