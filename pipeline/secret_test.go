package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func TestSecretFieldsAreInNoEvent(t *testing.T) {
	type card struct {
		Number int64  `json:"number" secret:"true"`
		Brand  string `json:"brand"`
	}
	type state struct {
		Token string `secret:"true"`
		Cards []*card
	}
	g := pipeline.New[state]("pay", attempts(2))
	g.Start(g.Node("login", func(_ context.Context, s *state) error {
		s.Token = "token-0123456789"
		return nil
	})).Then(g.Node("charge", func(ctx context.Context, s *state) error {
		if pipeline.Current(ctx).Attempt == 1 {
			return failure.New(failure.Transient, fmt.Sprint("no ", s.Token, " ", s.Cards[0].Number))
		}
		return pipeline.Progress(ctx, s)
	}, pipeline.Retry(failure.Policy{Backoff: 1})))

	input := state{Cards: []*card{{4242424242424242, "visa"}}}
	var shown string
	for e := range g.Events(t.Context(), input) {
		shown += e.Message + " " + string(e.Data) + "\n"
	}
	for _, want := range []string{"no [secret] [secret]", `{"Token":"[secret]","Cards":[{"number":"[secret]","brand":"visa"}]}`, `{"Cards":[{"brand":"visa"}]}`} {
		if !strings.Contains(shown, want) || strings.Contains(shown, "4242") || strings.Contains(shown, "0123") {
			t.Errorf("want %s in\n%s", want, shown)
		}
	}
	if last, err := g.Run(t.Context(), input); err != nil || last.Token == "" || *last.Cards[0] != *input.Cards[0] {
		t.Errorf("the caller's own state is %+v, %v", last, err)
	}

	wantMistake(t, checkState[struct{ ByName map[string]card }](), "tag the map as secret")
	wantMistake(t, checkState[struct {
		N string `secret:"yes"`
	}](), `write secret:"true"`)
}
