package template

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/itchyny/gojq"
)

func plainCode(t *testing.T, source string) *gojq.Code {
	t.Helper()
	query, err := gojq.Parse(source)
	if err != nil {
		t.Fatal(source, err)
	}
	code, err := gojq.Compile(query, withVariables(nil))
	if err != nil {
		t.Fatal(source, err)
	}
	return code
}

func TestSlicesAreThoseOfJQ(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	place := func() string {
		n := fmt.Sprint(random.IntN(5000) - 2500)
		return pick(n, n, n, n, n+".5", "0", "-1", "-0.5", "null", "nan", "pow(10; 30)", "-infinite", `"a"`, "(1, -7)", "length", "99999999999999999999")
	}
	step := func() string {
		return pick("["+place()+":]", "[:"+place()+"]", "["+place()+":"+place()+"]", "["+place()+"]", "[1:]", "[:-1]") + pick("", "", "", "?")
	}
	for range 2000 {
		var text strings.Builder
		alphabet := []string{"a", "b", "é", "語", "🙂", "\x80", "\xf0\x9f", "\xff"}[:1+random.IntN(8)]
		for range random.IntN(4000) {
			text.WriteString(pick(alphabet...))
		}
		state := fixed{"t": text.String(), "half": "\xf0\x9f"}
		source := fmt.Sprintf(pick(
			`[.t%s%s | ., length]`, `.t | [.%s | length, .%s]`, `[path(.t%s%s)]`, `.t%s%s = "x"`, `[.t | [range(utf8bytelength %% 99)]%s%s]`,
			`.half as $h | [.t%s | index(.%s, "🙂a", "\ufffd", "", $h)]`,
			`.half as $h | .t | [length, (.%s | ltrimstr($h) | rtrimstr($h) | length, .%s)]`,
		), step(), step())
		got, err := state.eval(t.Context(), source)
		want, wantErr := run(t.Context(), plainCode(t, source), map[string]any(state), nil)
		if (err == nil) != (wantErr == nil) || string(JSON(got)) != string(JSON(want)) || !strings.Contains(source, "path") && !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %.99s, %v; plain jq gives %.99s, %v", source, JSON(got), err, JSON(want), wantErr)
		}
	}
}

var chunkings = map[string]string{
	"range":     `[range(0; .text | length; 4000) as $i | .text[$i:$i + 4000]]`,
	"variable":  `.text as $t | [range($t | length / 4000 | ceil) | $t[. * 4000:][:4000]]`,
	"recursion": `def chunks: if length <= 4000 then . else .[:4000], (.[4000:] | chunks) end; [.text | chunks]`,
	"while":     `[.text | while(length > 0; .[4000:]) | .[:4000]]`,
	"until":     `{rest: .text, out: []} | until(.rest == ""; .out += [.rest[:4000]] | .rest |= .[4000:]) | .out`,
	"search":    `[.text | while(length > 0; .[4000:]) | .[:index(.[1:2])]]`,
	"index":     `[range(0; .text | length; 4000) as $i | .text[$i]]`,
}

func TestChunkingIndexesATextOnce(t *testing.T) {
	state := map[string]any{"text": strings.Repeat("aé語🙂", 50_000)}
	for name, source := range chunkings {
		e, err := Compile(source, nil)
		if err != nil {
			t.Fatal(err)
		}
		m := &meter{Context: t.Context()}
		got, _ := e.code.RunWithContext(m, state, m).Next()
		if chunks, _ := got.([]any); len(chunks) != 50 || len(m.texts) != 1 {
			t.Errorf("%s: %d chunks from %d indexes", name, len(chunks), len(m.texts))
		}
		m.stop()
	}
}

func TestIndexingCostsTheStepsThatItDoesInJQ(t *testing.T) {
	steps := func(code *gojq.Code) int {
		m := &meter{Context: t.Context()}
		defer m.stop()
		code.RunWithContext(m, []any{1}, m).Next()
		return m.steps / 100
	}
	for _, body := range []string{`length`, `.[0]`, `.[$i]`, `.[1:]`, `.[$i:$i]`} {
		source := `[range(100) as $i | ` + body + `]`
		e, err := Compile(source, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := steps(e.code), steps(plainCode(t, source)); got < want || got > want+2 {
			t.Errorf("%s takes %d steps; in plain jq, %d", body, got, want)
		}
	}
}

func BenchmarkChunking(b *testing.B) {
	for kind, unit := range map[string]string{"ASCII": "some words", "mixed": "aé語🙂"} {
		state := fixed{"text": strings.Repeat(unit, 500_000)}
		for name, source := range chunkings {
			b.Run(kind+"/"+name, func(b *testing.B) {
				for b.Loop() {
					if _, err := state.eval(b.Context(), source); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
