package template

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"github.com/cairn/cairn/internal/jsonx"
)

const (
	stateJSON = `{"a":2,"b":1.50,"s":"x","k":"p","i":1,"no":false,"list":[1,2,[3]],"o":{"p":{"q":7}},"a-b":9}`
	itemJSON  = `{"id":12345678901234567890123,"tags":["t"]}`
)

// scope hands out only the fields that are asked for, and notes them.
type scope struct{ asked []string }

func (s *scope) State(fields []string) any {
	if fields == nil {
		s.asked = append(s.asked, "all")
		return jsonx.Value(stateJSON)
	}
	some := map[string]any{}
	for _, name := range fields {
		some[name] = s.Field(name)
	}
	return some
}

func (s *scope) Field(name string) any {
	s.asked = append(s.asked, name)
	return jsonx.Value(stateJSON).(map[string]any)[name]
}

func (*scope) Variable(string) any { return jsonx.Value(itemJSON) }

func eval(ctx context.Context, source string, s *scope) error {
	e, err := Compile(source, []string{"$item"})
	if err == nil {
		_, err = e.Eval(ctx, s)
	}
	return err
}

// fieldsRead gives the fields of the state that each expression may decode.
var fieldsRead = map[string]string{
	`.a`: "a", `.o.p.q`: "o", `.none.x.y`: "none", `.a.x`: "a", `$item`: "", `$item.id`: "", `$item.tags.x`: "",
	`.a + .b * 2`: "a b", `-.a`: "a", `.no // .s`: "no s", `.a > 1 and .no`: "a no", `.list | length`: "list",
	`.o[.k].q`: "k o", `.list[.i:.a]`: "a i list", `.o."\(.k)"`: "k o", `$item.tags[.i - 1]`: "i", `.a.x?`: "a",
	`[.a, .s]`: "a s", `[]`: "", `{a, $item, z: .b, (.s): 1, "\(.k)": 2}`: "a b k s", `"\(.a) and \(.list)"`: "a list",
	`if .no then .a elif .i then .b else .s end`: "a b i no s", `.a as $x | .b + $x`: "a b", `(.a, .b) | select(. > 1.9)`: "a b",
	`.list | map(tostring) | join(",")`: "list", `.list | flatten | add`: "list", `.o | .p.r = 1`: "o", `.s * 3`: "s",
	`[(1, 2) + (10, 20), (1, 2) * (10, 20)]`: "", `$item.id * $item.id`: "", `.o * {p: {r: 1}}`: "o", `.list | tojson[1:]`: "list",

	`.`: "all", `keys`: "all", `[..]`: "all", `.["a"]`: "all", `."a-b"`: "all", `{"a-b"}`: "all", `[.[]]`: "all", `@json`: "all",
	`if .no then 1 end`: "all", `.o as {(.k): $x} | $x`: "all", `def f: .a; f + 1`: "all", `try .a.x catch 0`: "all",
	`reduce .list[:2][] as $n (.a; . + $n)`: "all", `@uri "\(.s) \(.list)"`: "list s", `add(.a, .i)`: "all",
	`.a = .b`: "all", `.list[5] = 0`: "all", `.a += .i`: "all", `.s *= 2`: "all", `(.a, .i) |= . + 1`: "all", `.no //= 1`: "all",
	`.list[] |= empty`: "all", `.list[1:] = [0]`: "all", `setpath(["list", 4]; 1)`: "all", `[.a += (1, 2)]`: "all", `.a.x? = 1`: "all",

	`.s | [split("", "x"), split("x", "y"; null, "g"), splits("x")]`: "s", `.s | [match(["X", "gi"]), test("x", "y"), scan("(x)"), capture("(?<a>.)")]`: "s",
	`.s | [sub("x", "y"; "1", "2"), gsub("(?<a>.)"; .a + .a; "i", null)]`: "s", `.o | with_entries(.key += "x") | to_entries`: "o",
	`[@base64 "\(1, 2) and \(.s, .k)"]`: "k s", `{"\(.s)\(.k)": 1}`: "k s", `.list | pick(.[2][0], .[5])`: "list", `.list | INDEX(.)`: "list",
	`.list | fromstream(tostream)`: "list", `.list | [flatten(0, 1), indices(2), format("json")]`: "list", `.s | def length: 7; length`: "s",
	`.list | [path(.[0, 1:2, 3]), del(.[0], .[2][0:1])]`: "list", `[(.list, .s)[0, 1:2, 3]]`: "list s", `[.list[2][0]?, .a[0]?, .list[.i]?]`: "a i list",
}

func TestAnExpressionDecodesOnlyWhatItReads(t *testing.T) {
	for source, want := range fieldsRead {
		s := &scope{}
		_ = eval(t.Context(), source, s) // FuzzEval checks the result
		slices.Sort(s.asked)
		if got := strings.Join(slices.Compact(s.asked), " "); got != want {
			t.Errorf("%s read %q; want %q", source, got, want)
		}
	}
}

var digits = regexp.MustCompile(`\d+(\.\d+)?(e[-+]?\d+)?`)

func rounded(value any) string {
	return digits.ReplaceAllStringFunc(string(JSON(value)), func(number string) string {
		f, _ := strconv.ParseFloat(number, 64)
		return strconv.FormatFloat(f, 'g', 9, 64)
	})
}

// The short cuts and guards must not change what an expression means, but for the error of floats.
func FuzzEval(f *testing.F) {
	for source := range fieldsRead {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		e, err := Compile(source, []string{"$item"})
		if err != nil || len(e.Env) > 0 || strings.Contains(source, "_cairn") {
			if _, seed := fieldsRead[source]; seed {
				t.Fatal(err)
			}
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		got, err := e.Eval(ctx, &scope{})
		if _, stopped := errors.AsType[LimitError](err); stopped || ctx.Err() != nil || errors.Is(err, ErrNullInText) {
			return
		}
		query, _ := gojq.Parse(source) // it has compiled
		plain, compileErr := gojq.Compile(query, withVariables([]string{"$item"}))
		if compileErr != nil {
			t.Fatalf("%s compiles only when guarded: %v", source, compileErr)
		}
		want, wantErr := run(t.Context(), plain, jsonx.Value(stateJSON), []any{jsonx.Value(itemJSON)})
		if (err == nil) != (wantErr == nil) || rounded(got) != rounded(want) {
			t.Errorf("%s gave %s, %v; plain jq gives %s, %v", source, JSON(got), err, JSON(want), wantErr)
		}
	})
}

func TestGreedyExpressionsAreStopped(t *testing.T) {
	t.Parallel()
	const shared = `reduce range(60) as $i (1; [., .])`
	for source, want := range map[string]string{
		`until(false; .)`:                            "steps",
		`def f: f; f`:                                "steps",
		`"x" * 2e9 | length`:                         "64 MiB",
		`2e9 * .s | length`:                          "64 MiB",
		`.s *= 2e9 | 1`:                              "64 MiB",
		`.list[5e8] = 1 | 1`:                         "64 MiB",
		`.list[5e8] |= 1 | 1`:                        "64 MiB",
		`setpath(["list", 5e8]; 1) | 1`:              "64 MiB",
		`reduce range(60) as $i ("x"; . + .) | 1`:    "64 MiB",
		`reduce range(60) as $i ([1]; . += .) | 1`:   "64 MiB",
		`reduce range(60) as $i ("x"; "\(.)\(.)")`:   "64 MiB",
		`reduce range(60) as $i ("x"; [., .] | add)`: "64 MiB",
		`reduce range(60) as $i (3; . * .) | 1`:      "64 MiB",
		shared:                                       "64 MiB",
		shared + ` | tojson | 1`:                     "64 MiB",
		shared + ` | @base64 | 1`:                    "64 MiB",
		`reduce range(2000) as $i (1; [.])`:          "1000 levels",
	} {
		err := eval(t.Context(), source, &scope{})
		// On a busy machine, the limit on time may come before that on steps.
		if limit, ok := errors.AsType[LimitError](err); !ok || !strings.Contains(string(limit), want) && !strings.Contains(string(limit), maxTime.String()) {
			t.Errorf("%s: got %v; want the limit of %s", source, err, want)
		}
	}
}

func TestAnExpressionEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := eval(ctx, `until(false; .)`, &scope{}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestNothingThatVariesBetweenTriesIsAtHand(t *testing.T) {
	for _, source := range []string{`now`, `0 | localtime`, `input`, `$ENV.HOME`, `env`, `env["HOME"]`, `import "m" as m; 1`, `"\(now)"`, `def f: now; 1`} {
		if _, err := Compile(source, nil); err == nil {
			t.Errorf("%s compiles", source)
		}
	}
}

var splits = map[string][]Piece{
	``:                     nil,
	`a $ {b} $`:            {{`a $ {b} $`, false}},
	`$${.a}/${.b}`:         {{`$`, false}, {`.a`, true}, {`/`, false}, {`.b`, true}},
	`${ {a: "}"} }}`:       {{` {a: "}"} `, true}, {`}`, false}},
	`${"\("}" + "\"")}"}`:  {{`"\("}" + "\"")}"`, true}},
	"${.a # a } here\n}.":  {{".a # a } here\n", true}, {`.`, false}},
	`${"${"}not a hole}`:   {{`"${"`, true}, {`not a hole}`, false}},
	`${"\((1 + 2) * 3)"}é`: {{`"\((1 + 2) * 3)"`, true}, {`é`, false}},
}

func TestSplit(t *testing.T) {
	for text, want := range splits {
		if got, err := Split(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`${`, `${.a`, `${"}`, `${"\`, `${.a #}`, `${ {a: 1}`} {
		if got, err := Split(text); err == nil {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for text := range splits {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pieces, err := Split(text)
		var joined strings.Builder
		for _, p := range pieces {
			if p.Expr {
				p.Text = "${" + p.Text + "}"
			} else if strings.Contains(p.Text, "${") {
				t.Errorf("%q is left as text", p.Text)
			}
			joined.WriteString(p.Text)
		}
		if err == nil && joined.String() != text {
			t.Errorf("the pieces of %q make %q", text, joined.String())
		}
	})
}
