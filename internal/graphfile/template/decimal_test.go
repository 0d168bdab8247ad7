package template

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/shopspring/decimal"
)

func result(t *testing.T, source string) string {
	e, err := Compile(source, nil)
	if err != nil {
		t.Fatal(source, err)
	}
	value, err := e.Eval(t.Context(), &scope{})
	if err != nil {
		return "error: " + err.Error()
	}
	return string(JSON(value))
}

func TestArithmetic(t *testing.T) {
	for source, want := range map[string]string{
		`19.99 * 100`: `1999`, `19.99 * 100 | floor`: `1999`, `"19.99" | tonumber * 100`: `1999`, `19.99 * pow(10; 2)`: `1999`,
		`0.1 + 0.2`: `0.3`, `0.1 + 0.2 == 0.3`: `true`, `0.3 - 0.1`: `0.2`, `-0.1 * 3`: `-0.3`, `.b * 1.1`: `1.65`, `1e-7 * 3`: `0.0000003`, `1e400 * 1e-400`: `1`,
		`[0.1, null, 0.2] | add`: `0.3`, `{a: 0.1, b: 0.2} | add`: `0.3`, `add(0.1, 0.2)`: `0.3`, `reduce (0.1, 0.2) as $n (0; . + $n)`: `0.3`,
		`{n: 0.1} | .n += 0.2 | .n -= 0.1 | .n *= 3 | .n /= 0.1`: `{"n":6}`,
		`0.3 / 0.1`: `3`, `1999 / 100`: `19.99`, `12345678901234567891 / 10`: `1234567890123456789.1`,
		`1.005 * 100 | round`: `101`, `[-2.5 | round, floor, ceil, trunc]`: `[-3,-3,-2,-2]`, `12345678901234567891 | floor`: `12345678901234567891`,
		`1.000000000000000001 * 2`: `2.000000000000000002`, `"1.000000000000000001" | tonumber`: `1.000000000000000001`,
		// With no end to its digits, a quotient is a float, and so is what is made of it.
		`1 / 3`: `0.3333333333333333`, `10 / 3 * 3 | floor`: `10`,
		`[] | add`: `null`, `["a", "b"] | add`: `"ab"`, `[[1], [2]] | add`: `[1,2]`, `"a,b" / ","`: `["a","b"]`, `[1, 2] - [1]`: `[2]`, `null + 0.5`: `0.5`,
		`[{key: "a", value: 1}] | from_entries`: `{"a":1}`, `def add: 7; [1] | add`: `7`, `"007" | tonumber`: `7`,

		`1 / 0.0`: "error: cannot divide", `"x" | tonumber`: "error: tonumber", `"x" | floor`: "error: floor", `[1, "a"] | add`: "error: cannot add",
		`-1 | sqrt`: "error: it gives NaN", `pow(10; 400)`: "error: it gives +Inf",
		`"1e999999999" | fromjson * 0.5`:          "error: it computes with a number over",
		`["1e999999999" | fromjson] | add`:        "error: it computes with a number over",
		`reduce range(60) as $i (1.1; . * .) | 1`: "error: it computes with a number over",

		`"Hi \(.none)"`: "error: puts null", `.none | @uri`: "error: puts null", `@base64 "\(.none)"`: "error: puts null", `@json "\(.none)"`: `"null"`,
	} {
		if got := result(t, source); got != want && (!strings.HasPrefix(want, "error") || !strings.HasPrefix(got, want)) {
			t.Errorf("%s gave %s; want %s", source, got, want)
		}
	}
}

func TestArithmeticAgreesWithADecimalLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() decimal.Decimal {
		return decimal.New(random.Int64N(2<<random.IntN(60))+1, -random.Int32N(19))
	}
	for range 200 {
		a, b, c := number(), number(), number()
		source := fmt.Sprintf(`[%s + %s, %[1]s - %[2]s, %[1]s * %[2]s, ([%[1]s, %[2]s, %[3]s] | add), %[1]s * %[3]s / %[3]s, (%[1]s - %[2]s | floor, round)]`, a, b, c)
		got := strings.Split(strings.Trim(result(t, source), "[]"), ",")
		for i, want := range []decimal.Decimal{a.Add(b), a.Sub(b), a.Mul(b), a.Add(b).Add(c), a, a.Sub(b).Floor(), a.Sub(b).Round(0)} {
			if got[i] != want.String() {
				t.Fatalf("%s: result %d is %s; want %s", source, i, got[i], want)
			}
		}
	}
}
