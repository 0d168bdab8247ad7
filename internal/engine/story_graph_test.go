package engine_test

import (
	"context"
	"strconv"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
)

// deploy takes:
//
//	keyed, at-most-once, reconcile, key-lifetime=D, business-key  "pay" makes an effect, in this way
//	swallows                 and drops its error
//	attempts=N, timeout=D    of "pay"; by default 3, and a minute
//	program=NAME             another build of the nodes' code
//	job-retries=N            of the whole job
//	handler                  "refund" takes the failures of "pay"
//	items=N, tolerate=N      "pay" fans out
func (s *story) deploy(args []datadriven.CmdArg) {
	given := map[string]string{}
	for _, arg := range args {
		given[arg.Key] = append(arg.Vals, "")[0]
	}
	s.program = given["program"]
	delete(given, "program")
	s.graph = func(w *shift) *testGraph {
		policy, timeout := failure.Policy{Attempts: 3, NoJitter: true}, time.Minute
		var limits pipeline.Limits
		var effect []idempotency.Option
		var options []pipeline.NodeOption
		var calls, swallows, handler bool
		var items int
		for name, value := range given {
			n, _ := strconv.Atoi(value) // for the arguments that are counts
			switch name {
			case "keyed":
				calls = true
			case "at-most-once":
				calls, effect = true, append(effect, idempotency.AtMostOnce())
			case "reconcile":
				calls, effect = true, append(effect, idempotency.Reconcile(w.ask))
			case "key-lifetime":
				effect = append(effect, idempotency.KeyLifetime(s.duration(value)))
			case "business-key":
				effect = append(effect, idempotency.BusinessKey("invoice-7", 30*24*time.Hour))
			case "swallows":
				swallows = true
			case "attempts":
				policy.Attempts = n
			case "timeout":
				timeout = s.duration(value)
			case "job-retries":
				limits.Retries = n
			case "handler":
				handler = true
			case "items":
				items, options = n, append(options, pipeline.Parallel(1))
			case "tolerate":
				options = append(options, pipeline.Tolerate(n))
			default:
				s.t.Errorf("deploy has no argument %q", name)
			}
		}
		options = append(options, pipeline.Retry(policy), pipeline.Timeout(timeout))

		pay := func(ctx context.Context, _ *State) error {
			if err := w.node(ctx); err != nil || !calls {
				return err
			}
			if _, err := idempotency.Do(ctx, "charge", w.call, effect...); !swallows {
				return err
			}
			return nil
		}
		return build(func(g *testGraph) {
			var first *node
			if items > 0 {
				first = pipeline.Each(g, "pay", func(State) []int { return make([]int, items) },
					func(ctx context.Context, _ int) (State, error) { return State{}, pay(ctx, nil) }, options...)
			} else {
				first = g.Node("pay", pay, options...)
			}
			then := func(ctx context.Context, _ *State) error { return w.node(ctx) }
			if g.Start(first).Then(g.Node("ship", then)); handler {
				first.OnError(g.Node("refund", then))
			}
		}, limits)
	}
}
