package jsonx

import (
	"encoding/json"
	"testing"
)

func FuzzAppendStringAgreesWithTheEncoder(f *testing.F) {
	for _, seed := range []string{"", "plain <&>", `"\`, "\x00\n\x7f", "é🙂\u2028", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := AppendString(nil, text), Must(text); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestDecodeKeepsEveryDigitWhereverTheTypeIsOpen(t *testing.T) {
	type leaf struct{ Values map[string][]any }
	type tree struct {
		Next *tree
		*leaf
	}
	const big = "123456789012345678901234567890"
	got := tree{leaf: &leaf{}}
	if err := Decode([]byte(`{"Values":{"a":[`+big+`]}}`), &got); err != nil || got.Values["a"][0] != json.Number(big) {
		t.Errorf("got %v, %v", got.Values, err)
	}
}
