package redact

import (
	"slices"
	"testing"
)

func TestReplace(t *testing.T) {
	var s Secrets
	s.Add("abc", "[too short]")
	s.Add("sk-1", "[first]")
	s.Add("sk-1", "[second]")
	s.Add(`sk-1/"x"`, "[longer]")
	s.Add("Grü😀 /e+cret", "[odd]")
	s.addExact("a b ...", "[exact]")
	for text, want := range map[string]string{
		"abc":                                  "abc",
		"bad sk-1.":                            "bad [first].",
		`sk-1/"x"`:                             "[longer]",
		`sk-1%2F%22x%22`:                       "[longer]",
		`"sk-1/\"x\""`:                         `"[longer]"`,
		`"sk-1\/\"x\""`:                        `"[longer]"`,
		`Gr\u00fc\uD83D\uDE00 \\\/e\u002Bcret`: "[odd]",
		"Gr%c3%bc%F0%9F%98%80+/e%252Bcret":     "[odd]",
		"Gr&#252;😀%20&#x2F;e+cret":             "[odd]",
		`sk-1/\\\"x\\\"`:                       "[longer]",
		// In base64 after "a:", whose end shares a character with it.
		"YTpHcsO88J+YgCAvZStjcmV0": "YTp[odd]",
		"a b ... or a+b+...":       "[exact] or a+b+...",
	} {
		if got := s.Replace(text); got != want {
			t.Errorf("%s became %s; want %s", text, got, want)
		}
	}
}

func TestATextIsHiddenAlikeWhereverItIsCut(t *testing.T) {
	var m Mask
	m.Add(Known{Values: []string{"abcabcab", "abcabcab-longer", "Grü😀 cret"}})
	const text, want = "abcabcab, abcabcab-longer and Grü😀 cret but abc", "[secret], [secret] and [secret] but abc"
	for size := 1; size < 20; size++ {
		all, held := "", ""
		for piece := range slices.Chunk([]rune(text), size) {
			var shown string
			shown, held = m.Streamed(held+string(piece), all == "")
			all += shown
		}
		if all+held != want {
			t.Errorf("in pieces of %d it is %q", size, all+held)
		}
	}
}
