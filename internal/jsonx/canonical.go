package jsonx

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Keys and stored digests are made from these two forms, so neither may ever change.

// Canonical returns bytes that are equal for equal JSON values, whatever their spaces, their
// order of members, their escapes and their spelling of numbers. The text must be valid.
func Canonical(text []byte) []byte {
	return appendCanonical(make([]byte, 0, len(text)+16), gjson.ParseBytes(text), false)
}

// Essential is Canonical without the members that hold a zero value, as a struct's new field does.
func Essential(text []byte) []byte {
	return appendCanonical(make([]byte, 0, len(text)+16), gjson.ParseBytes(text), true)
}

var zeroes = []string{"null", "false", "0", "0:", "[]", "{}"}

// IsZero reports whether valid JSON text holds nothing that Essential keeps.
func IsZero(text string) bool { return slices.Contains(zeroes, string(Essential([]byte(text)))) }

func appendCanonical(out []byte, value gjson.Result, dropZeroes bool) []byte {
	switch {
	case value.Type == gjson.String:
		return appendCounted(out, value.Str)
	case value.Type == gjson.Number:
		return appendNumber(out, value.Raw)
	case value.IsArray():
		out = append(out, '[')
		for _, item := range value.ForEach {
			out = append(appendCanonical(out, item, dropZeroes), ',')
		}
		return append(out, ']')
	case value.IsObject():
		return appendMembers(out, value, dropZeroes)
	}
	return append(out, value.Raw...)
}

func appendMembers(out []byte, object gjson.Result, dropZeroes bool) []byte {
	type member struct {
		name  string
		value gjson.Result
	}
	var members []member
	for name, value := range object.ForEach {
		members = append(members, member{name.Str, value})
	}
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	out = append(out, '{')
	for i, m := range members {
		if i+1 < len(members) && members[i+1].name == m.name {
			continue // of two members with one name, the later stands
		}
		start := len(out)
		out = appendCounted(out, m.name)
		valueStart := len(out)
		out = appendCanonical(out, m.value, dropZeroes)
		if value := out[valueStart:]; dropZeroes && len(value) <= len("false") && slices.Contains(zeroes, string(value)) {
			out = out[:start]
		} else {
			out = append(out, ',')
		}
	}
	return append(out, '}')
}

func appendCounted(out []byte, text string) []byte {
	return append(append(strconv.AppendInt(out, int64(len(text)), 10), ':'), text...)
}

// appendNumber writes a number's significant digits and its exponent. It never writes out the zeros of 1e999999.
func appendNumber(out []byte, raw string) []byte {
	mantissa, power, _ := strings.Cut(strings.ToLower(raw), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if power != "" && err != nil {
		return append(out, raw...)
	}
	unsigned, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(out, '0')
	}
	if negative {
		out = append(out, '-')
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return strconv.AppendInt(append(append(out, significant...), 'e'), exponent, 10)
}

// PlainNumber spells equal numbers alike, and a whole one of up to 100 digits as those digits.
func PlainNumber(n json.Number) string {
	canonical := string(appendNumber(nil, string(n)))
	digits, power, _ := strings.Cut(canonical, "e")
	exponent, err := strconv.Atoi(power)
	switch point := len(digits) + exponent; {
	case err == nil && exponent >= 0 && point <= 100:
		return digits + strings.Repeat("0", exponent)
	case err == nil && exponent < 0 && point > len(digits)-len(strings.TrimPrefix(digits, "-")):
		return digits[:point] + "." + digits[point:]
	}
	return canonical
}

// InputDigest stands for a job's input as a JSON value. It differs from id to id, so that
// it does not show which jobs have equal inputs.
func InputDigest(id string, input []byte) string {
	// Nesting is checked first, since the other two recurse.
	if CheckNesting(input, deepestInput) == nil && gjson.ValidBytes(input) {
		input = Canonical(input)
	}
	sum := sha256.Sum256(append(appendCounted(make([]byte, 0, len(id)+len(input)+4), id), input...))
	return hex.EncodeToString(sum[:8])
}

const deepestInput = 1000
