package graph

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

// Sums are decimal and exact, so money and 64-bit ids survive them. The bound
// keeps a number like 1e999999999 from being written out in full.
const longestNumber = 4000

func parseNumber(raw string) (decimal.Decimal, error) {
	if empty(raw) {
		return decimal.Zero, nil
	}
	digits := len(raw)
	if i := strings.IndexAny(raw, "eE"); i >= 0 {
		exponent, _ := strconv.ParseInt(raw[i+1:], 10, 31) // out of range gives the extreme, which is refused below
		digits += int(max(exponent, -exponent))
	}
	if digits > longestNumber {
		return decimal.Zero, fmt.Errorf("a number of %d digits cannot be summed; the limit is %d", digits, longestNumber)
	}
	return decimal.NewFromString(raw)
}

func addNumbers(raw string, writes []Write) (string, error) {
	sum, err := parseNumber(raw)
	if err != nil {
		return "", err
	}
	for _, w := range writes {
		n, err := parseNumber(string(w.Value))
		if err != nil {
			return "", err
		}
		sum = sum.Add(n)
	}
	return sum.String(), nil
}

func subtractNumbers(after, before string) (string, bool) {
	a, errAfter := parseNumber(after)
	b, errBefore := parseNumber(before)
	return a.Sub(b).String(), errAfter == nil && errBefore == nil && !empty(after)
}
