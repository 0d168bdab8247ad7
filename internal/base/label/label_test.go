package label

import (
	"maps"
	"strings"
	"testing"
)

func TestAHeaderCarriesAnyValueWhole(t *testing.T) {
	labels := map[string]string{"customer": " a=1, b+c%20 é ", "n": "7"}
	if got, err := Decode(Encode(labels)); err != nil || !maps.Equal(got, labels) {
		t.Errorf("got %q, error %v", got, err)
	}
	if got, err := Decode("customer = a+b@example.com , n=7,n=7"); err != nil || !maps.Equal(got, map[string]string{"customer": "a+b@example.com", "n": "7"}) {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestAHeaderThatCouldMeanSomethingElseIsRefused(t *testing.T) {
	for header, want := range map[string]string{
		"a=1&b=2": "write a=1,b=2", "a=1; b=2": "write a=1,b=2", `{"a":"1"}`: "write a=1,b=2", "a=50%": "percent-encode", "a=1,2": "percent-encode",
		"a=": "has no value", "a b=1": "bad label", "a=1,a=2": "twice", "a=%0A": "not printable", "a=" + strings.Repeat("x", 129): "129 bytes; the limit is 128",
	} {
		if _, err := Decode(header); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: error %v, want %q", header, err, want)
		}
	}
}

func TestAValueThatDoesNotFitIsStillFoundByItself(t *testing.T) {
	long := strings.Repeat("é", 200)
	for _, value := range []string{long + "a", "two\nlines", "\xff"} {
		has := map[string]string{"k": Fit(value)}
		if Check(has) != nil || !Match(has, map[string]string{"k": value}) || !Match(has, has) || Match(has, map[string]string{"k": long + "b"}) {
			t.Errorf("%.20q is kept as %q", value, has["k"])
		}
	}
}
