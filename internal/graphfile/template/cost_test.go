package template

import (
	"context"
	"errors"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// fixed is a state that is decoded already.
type fixed map[string]any

func (f fixed) State([]string) any    { return map[string]any(f) }
func (f fixed) Field(name string) any { return f[name] }
func (fixed) Variable(string) any     { return nil }

func (f fixed) eval(ctx context.Context, source string) (any, error) {
	e, err := Compile(source, nil)
	if err != nil {
		return nil, err
	}
	return e.Eval(ctx, f)
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// The race detector empties sync.Pool at random, so each search for a match then allocates its machine anew.
var (
	searches = regexp.MustCompile(`splits|; null|match|scan|capture|sub`)
	racing   = func() bool {
		info, _ := debug.ReadBuildInfo()
		return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	}()
)

func TestAStepThatMultipliesMemoryIsRefusedBeforehand(t *testing.T) {
	state := fixed{
		"text": strings.Repeat("a", 30e6), "quotes": strings.Repeat(`"'`, 12e6), "zeros": strings.Repeat("\x00", 12e6), "bytes": strings.Repeat("\xff", 5e6),
		"numbers": "[" + strings.Repeat("0,", 5e6) + "0]", "objects": "[" + strings.Repeat(`{"a":0},`, 1e6) + "0]", "list": make([]any, 1e6),
	}
	const shared = `reduce range(60) as $i ({}; {a: ., b: .})`
	for _, source := range []string{
		`.text | split("")`, `.text | split("a")`, `.text / ""`, `.text /= "a"`, `.text | split("a"; null)`, `.text | first(splits(""))`,
		`.text | explode`, `.text | indices("aa")`, `.bytes | index("b")`, `.bytes | rindex("a")`, `.bytes | indices("a")`,
		`.text | match("A"; "gi")`, `.text | match(["a", "g"])`, `.text | scan("a")`, `.text | capture("(?<x>a)"; "g")`, `.text[:9999] | scan("()" * 99)`,
		`.text | gsub("a"; "b")`, `.text | sub("a"; "b"; "g")`, `.text as $t | "aaaa" | gsub("a"; $t)`,
		`.text as $t | "a" | test($t)`, `"a" | test("a{1000}" * 2000)`,
		`.numbers | fromjson`, `.objects | fromjson`, `.list | to_entries`, `.list | with_entries(.)`, `[.list, (range(99) | [])] | transpose`,
		`[.list, .list, .list, .list, .list] | flatten`, `[.list, .list, .list, .list, .list] | add`, `.text as $t | 1 | add($t, $t, $t)`,
		`.text as $t | [1, 2, 3, 4] | join($t)`, `0 | strftime("%1000Y" * 1e5)`, `"\(.text)\(.text)\(.text)"`,
		`.zeros | tojson`, `[.zeros] | tostring`, `"\([.zeros])"`, `.quotes | @html`, `.quotes | @uri`, `[.quotes, .quotes] | @sh`,
		`[.quotes, .quotes] | @csv`, `.quotes | format("html")`, `[.zeros] | INDEX([.])`,
		`null | pick(.[5e8])`, `fromstream([[5e8], 1])`, `null | setpath([4e6, 4e6, 4e6]; 1)`, `null | .[4e6][4e6] = 1`,
		shared + ` | . * .`, shared + ` | error`,
	} {
		var err error
		// The total counts what the search for matches has thrown away, too.
		if bytes := allocated(func() { _, err = state.eval(t.Context(), source+" | 1") }); !errors.Is(err, ErrTooLarge) || bytes > 3*MaxBytes/2 && (!racing || !searches.MatchString(source)) {
			t.Errorf("%s: got %v after %d MiB", source, err, bytes>>20)
		}
	}
	for _, source := range []string{`[.zeros]`, `reduce range(60) as $i ([1]; .[0:0] = .) | 1`} {
		if _, err := state.eval(t.Context(), source); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestALargeValueWithASmallResultPasses(t *testing.T) {
	state := fixed{"text": strings.Repeat(strings.Repeat("a", 9999)+"\n", 2000)}
	for source, want := range map[string]int{
		`split("\n")`: 2001, `. / "\n"`: 2001, `[splits("\n")]`: 2001, `[scan("\n")]`: 2000, `indices("\n")`: 2000, `[match("a")]`: 1,
		`gsub("\n"; "")`: 9999 * 2000, `tojson | fromjson`: 2e7, `@html`: 2e7, `@base64 | @base64d`: 2e7, `"\(.)\(.)"`: 4e7,
	} {
		if got, err := state.eval(t.Context(), ".text | "+source+" | length"); got != want {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
}

func TestTheGuardsOwnNamesAreUnknown(t *testing.T) {
	for _, source := range []string{`$_cairn`, `{$_cairn}`, `_cairn_length(1)`} {
		if _, err := Compile(source, nil); err == nil {
			t.Errorf("%s compiles", source)
		}
	}
}
