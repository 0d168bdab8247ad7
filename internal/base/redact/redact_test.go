package redact

import "testing"

func TestReplace(t *testing.T) {
	var s Secrets
	s.Add("abc", "[too short]")
	s.Add("sk-1", "[first]")
	s.Add("sk-1", "[second]")
	s.Add(`sk-1/"x"`, "[longer]", "SK-1X")
	s.addExact("a b ...", "[exact]")
	for text, want := range map[string]string{
		"abc":                "abc",
		"bad sk-1.":          "bad [first].",
		`sk-1/"x"`:           "[longer]",
		`sk-1%2F%22x%22`:     "[longer]",
		`"sk-1/\"x\""`:       `"[longer]"`,
		`"sk-1\/\"x\""`:      `"[longer]"`,
		"SK-1X":              "[longer]",
		"a b ... or a+b+...": "[exact] or a+b+...",
	} {
		if got := s.Replace(text); got != want {
			t.Errorf("%s became %s; want %s", text, got, want)
		}
	}
}
