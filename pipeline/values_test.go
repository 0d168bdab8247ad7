package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// relay passes the value "in" through an effect, a subgraph and a fan-out, with a crash at every write.
func relay[V any](t *testing.T, key string, value V) cairntest.Result[map[string]V] {
	t.Helper()
	type bag = map[string]V
	return cairntest.Sweep(t, func() *pipeline.Graph[bag] {
		child := pipeline.New[bag]("child")
		child.Start(child.Node("effect", func(ctx context.Context, s *bag) (err error) {
			(*s)["result"], err = idempotency.Do(ctx, "echo", func(context.Context, string) (V, error) { return value, nil })
			return err
		}))
		g := pipeline.New[bag]("relay")
		sub := pipeline.Subgraph(g, "sub", child, func(bag) bag { return nil }, func(s *bag, out bag) { (*s)["item"] = out["result"] })
		each := pipeline.Each(g, "each", func(s bag) []V { return []V{s["item"]} },
			func(_ context.Context, item V) (bag, error) { return bag{key: item}, nil })
		g.Start(sub).Then(each).Then(g.Node("last", nil))
		return g
	}, nil)
}

func TestValuesPassUnchanged(t *testing.T) {
	for _, text := range []string{
		`9007199254740993`, `-123456789012345678901234567890`, `0.10`, `1e400`, `[]`, `{}`, `null`, `""`, `false`,
		`"\u0000"`, `"🪨 <b>&"`, `{"":[[],{},null]}`, `"\\\"}"`,
	} {
		for _, key := range []string{"plain", "", "a.b*\x00\"🪨"} {
			equal(t, "as raw JSON", string(relay(t, key, json.RawMessage(text)).State[key]), text)
		}
	}
	equal(t, "in an untyped field", relay[any](t, "n", uint64(math.MaxUint64)).State["n"], any(json.Number("18446744073709551615")))
}

func TestRawJSONThatIsNotUTF8IsRefused(t *testing.T) {
	wantFailure(t, relay(t, "text", json.RawMessage("\"caf\xe9\"")), failure.Invalid, "is not UTF-8 text")
}

type textual struct{ hidden string }

func (v textual) MarshalText() ([]byte, error) { return []byte(v.hidden), nil }
func (*textual) UnmarshalText([]byte) error    { return nil }

func TestAStringThatIsNotUTF8FailsItsNode(t *testing.T) {
	type line struct {
		Note string `json:"note"`
	}
	type state struct {
		Name    string
		Lines   []*line        `json:"lines"`
		Any     map[string]any `json:"any"`
		Own     textual        `json:"own"`
		Bytes   []byte
		Raw     json.RawMessage
		Skipped string `json:"-"`
	}
	const bad = "Caf\xe9"
	for field, value := range map[string]state{
		"Name": {Name: bad}, "lines[1].note": {Lines: []*line{nil, {bad}}}, "any.a[0]": {Any: map[string]any{"a": []any{bad}}},
		"any": {Any: map[string]any{bad: 1}}, "own": {Own: textual{bad}},
		"": {Name: "\ufffd \\ufffd", Bytes: []byte(bad), Raw: json.RawMessage(`"\ufffd"`), Skipped: bad},
	} {
		g := pipeline.New[state]("g")
		pay := g.Node("pay", func(ctx context.Context, s *state) error {
			*s = value
			_, err := idempotency.Do(ctx, "charge", func(context.Context, string) (int, error) { return 1, nil })
			return err
		})
		// The charge has happened, so no handler may take this for a refusal.
		g.Start(pay.OnError(g.Node("undo", nil)))
		last, err := g.Run(t.Context(), state{})
		if want := `field "` + field + `" is not UTF-8 text; keep binary data in a []byte`; field != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v; want %s", err, want)
		} else if field == "" && (err != nil || last.Name != value.Name || string(last.Bytes) != bad) {
			t.Errorf("got %+v, %v", last, err)
		}
	}
}

func TestSumsAreExact(t *testing.T) {
	type sums struct {
		Big   int64       `json:"big" merge:"sum"`
		Money json.Number `json:"money" merge:"sum"`
		Stock int         `json:"stock,omitempty" merge:"sum"`
	}
	g := pipeline.New[sums]("test")
	g.Start(
		g.Node("a", func(_ context.Context, s *sums) error { s.Big++; s.Money = "0.1"; s.Stock -= 5; return nil }),
		g.Node("b", func(_ context.Context, s *sums) error { s.Big++; s.Money = "0.2"; s.Stock += 2; return nil }),
	)
	equal(t, "sums", cairntest.Run(t, g, sums{Big: math.MaxInt64 - 2, Stock: 5}).State, sums{math.MaxInt64, "0.3", 2})
}

func TestAStateThatCannotBeEncodedFailsItsNode(t *testing.T) {
	type ratio struct{ Value float64 }
	g := pipeline.New[ratio]("test")
	g.Start(g.Node("a", func(_ context.Context, s *ratio) error { s.Value = math.NaN(); return nil }))
	wantFailure(t, cairntest.Run(t, g, ratio{}), failure.Invalid, `node "a" failed after 1 attempt: the state cannot be encoded as JSON`)
}
