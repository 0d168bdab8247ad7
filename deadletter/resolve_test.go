package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

var (
	happened = deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte(`"by phone"`), Options: deadletter.Options{By: "finance"}}
	didNot   = deadletter.ResolveOptions{Outcome: deadletter.DidNotHappen}
)

func TestAnEffectInDoubtHoldsItsJobUntilResolved(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(errLost)
	r.kill("once", order{}, "paid", "unpaid")
	r.shop.refuse(nil)

	if p := must(r.dlq.Preview(r.ctx, all, plain)); p.Refused != 2 || p.FreshRepeats != 0 || p.Effects[1].Status != jobs.EffectInDoubt || p.Effects[1].Count != 2 {
		t.Errorf("preview: %+v", p)
	}
	r.wantRefused("in doubt")(r.dlq.Replay(r.ctx, byID("paid"), plain))
	r.wantRefused("in doubt")(r.dlq.Replay(r.ctx, byID("paid"), deadletter.ReplayOptions{Fresh: true}))
	r.wantRefused(`it has effect "charge" of node "charge" (sent 20`)(r.dlq.Resolve(r.ctx, byID("paid"), deadletter.ResolveOptions{Outcome: deadletter.Happened, Effect: "chrage"}))

	r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("paid"), happened))
	r.wantRefused("no effect in doubt")(r.dlq.Resolve(r.ctx, byID("paid"), didNot))
	r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("unpaid"), didNot))
	r.wantEntries("paid", "unpaid")

	r.wantDone(2)(r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Canary: 1}))
	record := r.reach(jobs.Succeeded, "unpaid", "paid")
	wantOutput(t, record, `{"card":"","total":0,"notes":["reserved"],"receipt":"by phone"}`)
	wantEvent(t, record, events.Resolved, "finance")
	r.wantCalls("charge", 1, "paid")
	if keys := r.shop.calls("charge", "unpaid"); len(keys) != 2 || keys[0] == keys[1] {
		t.Errorf("the effect that did not happen was called under the keys %q", keys)
	}
	r.wantEntries()
}

func TestResolveNeedsAnOutcome(t *testing.T) {
	r := newRig(t)
	for _, o := range []deadletter.ResolveOptions{{}, {Outcome: deadletter.DidNotHappen, Result: []byte("1")}, {Outcome: deadletter.Happened, Result: []byte("ch_1")}} {
		if _, err := r.dlq.Resolve(r.ctx, all, o); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("%+v: error %v", o, err)
		}
	}
}

func TestAKeyedEffectGetsANewKeyOnlyWhenItIsNamed(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(errLost)
	r.kill("order", order{}, "a")
	r.shop.refuse(nil)

	r.wantRefused("no effect in doubt")(r.dlq.Resolve(r.ctx, all, didNot))
	r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("a"), didNot))
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, plain))
	r.reach(jobs.Succeeded, "a")
	if keys := r.shop.calls("charge", "a"); len(keys) != 2 || keys[0] == keys[1] {
		t.Errorf("keys: %q", keys)
	}
}

func TestOneOfSeveralEffectsIsChosenByItsKey(t *testing.T) {
	r := newRig(t)
	var arrived sync.WaitGroup
	arrived.Add(2)
	g := pipeline.New[order]("split")
	g.Start(pipeline.Each(g, "pay", func(order) []int { return []int{1, 2} }, func(ctx context.Context, _ int) (order, error) {
		total, err := idempotency.Do(ctx, "pay", func(context.Context, string) (int, error) {
			arrived.Done()
			arrived.Wait()
			return 0, errLost
		}, idempotency.AtMostOnce())
		return order{Total: total}, err
	}))
	r.start(g)
	r.kill("split", order{}, "a")

	o := deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte("10"), Effect: "pay"}
	r.wantRefused("2 effects")(r.dlq.Resolve(r.ctx, all, o))
	o.Effect = must(r.dlq.Show(r.ctx, "a")).Effects[0].Key
	r.wantDone(1)(r.dlq.Resolve(r.ctx, all, o))
	r.wantRefused("in doubt")(r.dlq.Replay(r.ctx, all, plain))
	o.Effect = ""
	r.wantDone(1)(r.dlq.Resolve(r.ctx, all, o))
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, plain))
	wantOutput(t, r.reach(jobs.Succeeded, "a"), `{"card":"","total":20}`)
}

func TestABusinessKeyIsResolvedForEveryJobThatSharesIt(t *testing.T) {
	for calls, o := range []deadletter.ResolveOptions{happened, didNot} {
		t.Run(string(o.Outcome), func(t *testing.T) {
			r := newRig(t)
			r.start(r.shop.graph("invoice", idempotency.AtMostOnce(), idempotency.BusinessKey("invoice-7", 0)))
			r.shop.refuse(errLost)
			r.kill("invoice", order{}, "owner")
			r.shop.refuse(nil)
			r.kill("invoice", order{}, "rival", "third")
			r.wantSelected(deadletter.Selection{Class: failure.InDoubt}, "owner", "rival", "third")

			r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("rival"), o))
			opposite := []deadletter.ResolveOptions{didNot, happened}[calls]
			r.wantRefused("already says")(r.dlq.Resolve(r.ctx, byID("owner"), opposite))
			r.wantDone(1)(r.dlq.Resolve(r.ctx, byID("owner"), o))
			r.wantDone(3)(r.dlq.Replay(r.ctx, all, plain))
			r.reach(jobs.Succeeded, "owner", "rival", "third")
			if got := len(r.shop.calls("charge", "owner")) + len(r.shop.calls("charge", "rival")) + len(r.shop.calls("charge", "third")); got != 1+calls {
				t.Errorf("%d charges, want %d", got, 1+calls)
			}
		})
	}
}

func TestAMistypedResultCanBeCorrected(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(errLost)
	r.kill("once", order{}, "a")
	r.wantDone(1)(r.dlq.Resolve(r.ctx, all, deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte("981")}))
	if _, err := r.dlq.Replay(r.ctx, all, deadletter.ReplayOptions{Canary: 1}); !errors.Is(err, deadletter.ErrHalted) {
		t.Fatalf("a number was taken for a receipt: error %v", err)
	}

	o := happened
	r.wantRefused("no effect in doubt")(r.dlq.Resolve(r.ctx, all, o))
	o.Effect = "reserve" // whose result came from the provider
	r.wantRefused("no effect in doubt")(r.dlq.Resolve(r.ctx, all, o))
	o.Effect = "charge"
	r.wantRefused("with the result 981; to replace that, add --correct")(r.dlq.Resolve(r.ctx, all, o))
	o.Correct = true
	r.wantDone(1)(r.dlq.Resolve(r.ctx, all, o))
	o.Correct, o.Result = false, []byte(`"by fax"`) // whoever gave a result may mend it
	r.wantDone(1)(r.dlq.Resolve(r.ctx, all, o))
	r.wantDone(1)(r.dlq.Replay(r.ctx, all, plain))
	wantOutput(t, r.reach(jobs.Succeeded, "a"), `{"card":"","total":0,"notes":["reserved"],"receipt":"by fax"}`)
	r.wantCalls("charge", 1, "a")
}

func TestTheSecondOperatorToResolveIsToldOfTheFirst(t *testing.T) {
	r := newRig(t)
	r.start()
	r.shop.refuse(errLost)
	outcomes := []deadletter.ResolveOptions{{Outcome: deadletter.Happened, Result: []byte(`"r"`)}, {Outcome: deadletter.DidNotHappen}}
	for i, first := range outcomes {
		for j, second := range append(outcomes, deadletter.ResolveOptions{Outcome: deadletter.Happened, Result: []byte(`"other"`)}) {
			id := fmt.Sprint("job", i, j)
			r.kill("once", order{}, id)
			first.By, first.Effect = "ana", must(r.dlq.Show(r.ctx, id)).Effects[1].Key
			second.By, second.Effect = "ben", first.Effect
			r.wantDone(1)(r.dlq.Resolve(r.ctx, byID(id), first))
			resolved := must(r.dlq.Show(r.ctx, id)).Effects
			r.wantRefused("ana recorded at")(r.dlq.Resolve(r.ctx, byID(id), second))
			if now := must(r.dlq.Show(r.ctx, id)).Effects; !reflect.DeepEqual(now, resolved) {
				t.Errorf("%s: the effects changed from %+v to %+v", id, resolved, now)
			}
		}
	}
}
