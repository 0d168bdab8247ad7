package deadletter_test

import (
	"context"
	"errors"
	"testing"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

func TestOnlyAnOperatorsCancelLeavesTheUndosOut(t *testing.T) {
	r := newRig(t)
	g := pipeline.New[order]("saga")
	calls := func(effect string) *pipeline.Node[order] {
		return g.Node(effect, func(ctx context.Context, o *order) error {
			_, err := r.shop.call(ctx, effect, o)
			return err
		})
	}
	g.Start(calls("reserve").Undo(calls("release"))).Then(g.Node("approve", func(ctx context.Context, _ *order) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Ship it?"})
		return err
	}))
	r.shop.refuse(nil)
	r.start(g)
	for _, id := range []string{"kept", "undone"} {
		must(r.producer.Enqueue(r.ctx, "saga", order{}, jobs.ID(id)))
	}
	r.reach(jobs.Paused, "kept", "undone")

	wantEvent(t, must(r.dlq.CancelWithoutUndo(r.ctx, "kept", "ana")), events.Cancelled, "ana")
	must(r.producer.Cancel(r.ctx, "undone"))
	r.reach(jobs.Cancelled, "kept", "undone")
	r.wantCalls("release", 0, "kept")
	r.wantCalls("release", 1, "undone")

	r.kill("order", order{Card: "declined"}, "dead")
	for id, want := range map[string]error{"dead": jobs.ErrRefused, "": jobs.ErrInvalid} {
		if _, err := r.dlq.CancelWithoutUndo(r.ctx, id, "ana"); !errors.Is(err, want) {
			t.Errorf("job %q: error %v; want %v", id, err, want)
		}
	}
}
