package cairntest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/pipeline"
)

func TestReplayNeedsAStandInForEachSecret(t *testing.T) {
	type payment struct {
		Card string `json:"card" secret:"true"`
		PIN  int    `json:"pin" secret:"true"`
		Same bool   `json:"same"`
	}
	build := func(bug error) *pipeline.Graph[payment] {
		g := pipeline.New[payment]("pay")
		g.Start(g.Node("check", func(ctx context.Context, p *payment) error {
			onFile, err := idempotency.Do(ctx, "find", func(context.Context, string) (string, error) { return p.Card, nil })
			p.Same = onFile == "tok_test" && p.Card == onFile && p.PIN == 1
			return errors.Join(err, bug)
		}))
		return g
	}
	input := []byte(`{"card":"tok_4242424242","pin":7}`)
	dead, err := sim.Run(t.Context(), build(errors.New("bug")), sim.Job{Input: input})
	if err != nil || dead.Failure == nil {
		t.Fatal(dead, err)
	}
	export := record.Export{Namespace: "test", ID: "test", Graph: "pay"}
	export.Input, export.Checkpoint, export.Gaps = dead.Records.Masked(input, dead.Records.Mask(nil, nil))
	line := jsonx.Must(export)

	wantFailure(t, func(t testing.TB) { cairntest.Replay(t, build(nil), line) }, `card, check/find:result, pin. Give each a stand-in value, as in cairntest.Secret("card", value)`)
	wantFailure(t, func(t testing.TB) { cairntest.Run(t, build(nil), payment{}, cairntest.Secret("pin", 1)) }, "only for Replay")
	r := cairntest.Replay(t, build(nil), line, cairntest.Secret("card", "tok_test"), cairntest.Secret("pin", 1), cairntest.Secret("check/find:result", "tok_test"))
	if r.Err != nil || !r.State.Same || len(r.Calls) != 0 {
		t.Errorf("got %+v", r)
	}
}
