package cairntest_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/pipeline"
)

type Order struct {
	Approved bool   `json:"approved"`
	Receipt  string `json:"receipt"`
	Stamp    string `json:"stamp"`
}

// bank honours keys, as long as it is given one.
type bank struct {
	charges  int
	receipts map[string]string
}

func (b *bank) charge(_ context.Context, key string) (string, error) {
	if key == "" || b.receipts[key] == "" {
		b.charges++
		if b.receipts == nil {
			b.receipts = map[string]string{}
		}
		b.receipts[key] = fmt.Sprint("receipt-", b.charges)
	}
	return b.receipts[key], nil
}

func (b *bank) chargedOnce() error {
	if b.charges != 1 {
		return fmt.Errorf("the card was charged %d times", b.charges)
	}
	return nil
}

func chargeThenShip(charge func(context.Context, *Order) error) *pipeline.Graph[Order] {
	g := pipeline.New[Order]("order")
	g.Start(g.Node("charge", charge)).Then(g.Node("ship", nil))
	return g
}

// spy stands in for a test, and keeps the message that would have failed it.
type spy struct {
	testing.TB
	message string
}

func (*spy) Helper()             {}
func (*spy) Logf(string, ...any) {}

func (s *spy) Fatalf(format string, args ...any) {
	s.message = fmt.Sprintf(format, args...)
	panic(s)
}

func failureOf(test func(testing.TB)) (message string) {
	s := &spy{}
	defer func() {
		if p := recover(); p != nil && p != any(s) {
			panic(p)
		}
		message = s.message
	}()
	test(s)
	return ""
}

func wantFailure(t *testing.T, test func(testing.TB), parts ...string) {
	t.Helper()
	message := failureOf(test)
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("the failure lacks %q:\n%s", part, message)
		}
	}
}

func TestSweepPassesEveryModeOfEffect(t *testing.T) {
	var b *bank
	ask := idempotency.Reconcile(func(_ context.Context, key string) (string, bool, error) {
		return b.receipts[key], b.receipts[key] != "", nil
	})
	for name, mode := range map[string]struct {
		options    []idempotency.Option
		honoursKey bool
	}{
		"keyed":                      {nil, true},
		"key lifetime":               {[]idempotency.Option{idempotency.KeyLifetime(time.Hour)}, true},
		"business key":               {[]idempotency.Option{idempotency.BusinessKey("order-1", 0)}, true},
		"reconcile":                  {[]idempotency.Option{ask}, false},
		"reconcile, business key":    {[]idempotency.Option{ask, idempotency.BusinessKey("order-1", 0)}, false},
		"at most once":               {[]idempotency.Option{idempotency.AtMostOnce()}, false},
		"at most once, business key": {[]idempotency.Option{idempotency.AtMostOnce(), idempotency.BusinessKey("order-1", 0)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			result := cairntest.Sweep(t, func() *pipeline.Graph[Order] {
				b = &bank{}
				return chargeThenShip(func(ctx context.Context, o *Order) (err error) {
					o.Receipt, err = idempotency.Do(ctx, "charge", func(ctx context.Context, key string) (string, error) {
						if pipeline.Current(ctx).Attempt == 1 {
							return "", failure.HTTP(429, nil, nil)
						}
						if !mode.honoursKey {
							delete(b.receipts, key)
						}
						return b.charge(ctx, key)
					}, mode.options...)
					return err
				})
			}, Order{}, cairntest.Verify(func() error { return b.chargedOnce() }))
			if result.Err != nil || result.State.Receipt != "receipt-1" || len(result.Calls) != 2 || result.Calls[0] != result.Calls[1] {
				t.Errorf("got %+v", result)
			}
		})
	}
}

func TestSweepCatchesAWrongGraph(t *testing.T) {
	for name, wrong := range map[string]struct {
		charge func(*bank) func(context.Context, *Order) error
		want   []string
	}{
		"a call outside Do": {
			func(b *bank) func(context.Context, *Order) error {
				return func(ctx context.Context, _ *Order) error {
					_, err := b.charge(ctx, "")
					return err
				}
			},
			[]string{`a crash before write 1 of 2 (the checkpoint after node "charge")`, "charged 2 times", "charge > CRASH > charge > ship > succeeded"},
		},
		"a key that is not passed on": {
			func(b *bank) func(context.Context, *Order) error {
				return func(ctx context.Context, o *Order) (err error) {
					o.Receipt, err = idempotency.Do(ctx, "charge", func(ctx context.Context, _ string) (string, error) { return b.charge(ctx, "") })
					return err
				}
			},
			[]string{`before write 2 of 4 (the result of effect "charge" in node "charge")`, `field "receipt" is "receipt-2"; undisturbed, it is "receipt-1"`},
		},
		"a name that varies": {
			func(b *bank) func(context.Context, *Order) error {
				tries := 0
				return func(ctx context.Context, _ *Order) error {
					tries++
					_, err := idempotency.Do(ctx, fmt.Sprint("charge-", tries), b.charge)
					return err
				}
			},
			[]string{"a crash before write 1", `effect "charge-2" of node "charge" went out under a second key`},
		},
		"a node that fails the second time": {
			func(b *bank) func(context.Context, *Order) error {
				return func(ctx context.Context, _ *Order) error {
					if b.charges > 0 {
						return failure.New(failure.Invalid, "already charged")
					}
					_, err := idempotency.Do(ctx, "charge", b.charge)
					return err
				}
			},
			[]string{"the job died as invalid", "already charged", "undisturbed, it succeeded"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var b *bank
			wantFailure(t, func(t testing.TB) {
				cairntest.Sweep(t, func() *pipeline.Graph[Order] {
					b = &bank{}
					return chargeThenShip(wrong.charge(b))
				}, Order{}, cairntest.Verify(func() error { return b.chargedOnce() }))
			}, wrong.want...)
		})
	}
}

func TestSweepTellsChanceFromCrashes(t *testing.T) {
	build := func() *pipeline.Graph[Order] {
		return chargeThenShip(func(_ context.Context, o *Order) error {
			o.Stamp = rand.Text()
			return nil
		})
	}
	wantFailure(t, func(t testing.TB) { cairntest.Sweep(t, build, Order{}) }, "two runs differ even with no crash", `"stamp"`)
	cairntest.Sweep(t, build, Order{}, cairntest.Ignore("stamp"))
}

func TestSweepComparesTheOutput(t *testing.T) {
	wantFailure(t, func(t testing.TB) {
		cairntest.Sweep(t, func() *pipeline.Graph[Order] {
			g, outputs := chargeThenShip(nil), 0
			pipeline.Output(g, func(Order) int { outputs++; return outputs })
			return g
		}, Order{})
	}, "(the job's output)", "the output is 2; undisturbed, it is 1")
}

func approval(expires time.Duration) *pipeline.Graph[Order] {
	return chargeThenShip(func(ctx context.Context, o *Order) (err error) {
		o.Approved, err = pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Charge?", Expires: expires})
		return err
	})
}

func TestAnswers(t *testing.T) {
	answered := cairntest.Sweep(t, func() *pipeline.Graph[Order] { return approval(0) }, Order{}, cairntest.Answer("charge", true))
	if answered.Err != nil || !answered.State.Approved || !slices.Equal(answered.Nodes, []string{"charge", "ship"}) {
		t.Errorf("answered: %+v", answered)
	}
	if r := cairntest.Run(t, approval(0), Order{}); !errors.Is(r.Err, pipeline.ErrPaused) || !slices.Equal(r.Questions, []string{"charge"}) {
		t.Errorf("unanswered: %+v", r)
	}
	if r := cairntest.Run(t, approval(72*time.Hour), Order{}); r.Failure == nil || r.Failure.Class != failure.Expired || r.Elapsed != 72*time.Hour {
		t.Errorf("expired: %+v", r)
	}
}

func TestMistakesInTheTestFailIt(t *testing.T) {
	run := func(g *pipeline.Graph[Order], options ...cairntest.Option) func(testing.TB) {
		return func(t testing.TB) { cairntest.Run(t, g, Order{}, options...) }
	}
	wantFailure(t, run(approval(0), cairntest.Answer("chrage", true)), `an answer to "chrage" was never asked for; the job waits for ["charge"]`)
	wantFailure(t, run(approval(0), cairntest.Answer("charge", "yes")), `the answer "yes" to question "charge" would be refused`)
	type verdict struct {
		Approved bool    `json:"approved"`
		Stars    int8    `json:"stars,omitempty"`
		Note     *string `json:"note"`
	}
	review := chargeThenShip(func(ctx context.Context, _ *Order) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[verdict]{})
		return err
	})
	for answer, want := range map[string]string{
		`{"aproved": true}`:                 "'aproved' not allowed",
		`{}`:                                "missing property 'approved'",
		`{"approved": "yes"}`:               "want boolean",
		`{"approved": true, "stars": 1000}`: `field "stars" must be a whole number from -128 to 127`,
	} {
		wantFailure(t, run(review, cairntest.Answer("charge", json.RawMessage(answer))), want)
	}
	cairntest.Run(t, review, Order{}, cairntest.Answer("charge", verdict{Approved: true}))
	wantFailure(t, run(pipeline.New[Order]("empty")), "no start node")
	wantFailure(t, run(approval(0), cairntest.Ignore("stamp")), "only for Sweep")
	wantFailure(t, func(t testing.TB) { cairntest.Replay(t, approval(0), []byte("\n")) }, "the export is empty")
	wantFailure(t, func(t testing.TB) { cairntest.Replay(t, approval(0), []byte(`{"id":"x"}`)) }, "cairn dlq export")
	wantFailure(t, func(t testing.TB) {
		cairntest.Replay(t, approval(0), []byte(`{"namespace":"n","id":"x","graph":"refund","input":{}}`))
	}, `job "x" ran graph "refund", not "order"`)
}

func TestKeysFollowTheJobID(t *testing.T) {
	key := func(options ...cairntest.Option) string {
		return cairntest.Run(t, chargeThenShip(func(ctx context.Context, _ *Order) error {
			_, err := idempotency.Do(ctx, "charge", new(bank).charge)
			return err
		}), Order{}, options...).Calls[0].Key
	}
	if key() != key(cairntest.JobID("test")) || key() == key(cairntest.JobID("other")) {
		t.Error("a key must depend on the job's id and on nothing that varies")
	}
}

func TestReplayContinuesAnExportedJob(t *testing.T) {
	b := &bank{}
	build := func(bug error) *pipeline.Graph[Order] {
		g := pipeline.New[Order]("order")
		stamp := g.Node("stamp", func(_ context.Context, o *Order) error {
			o.Stamp = fmt.Sprint("<", bug, ">")
			return nil
		})
		g.Start(stamp).Then(g.Node("charge", func(ctx context.Context, o *Order) (err error) {
			o.Receipt, err = idempotency.Do(ctx, "charge", b.charge, idempotency.BusinessKey("order-1", 0))
			return errors.Join(err, bug)
		}))
		return g
	}
	dead, err := sim.Run(t.Context(), build(errors.New("bug")), sim.Job{Input: []byte(`{"approved":true}`)})
	if err != nil || dead.Failure == nil {
		t.Fatal(dead, err)
	}
	checkpoint := map[string]json.RawMessage{}
	for key, value := range dead.Records {
		checkpoint[key] = value
	}
	line, err := json.MarshalIndent(map[string]any{
		"namespace": "test", "id": "test", "graph": "order", "status": "dead",
		"input": json.RawMessage(`{"approved":true}`), "checkpoint": checkpoint,
	}, "", "  ")
	if err != nil {
		t.Fatal(err)
	}

	if again := cairntest.Replay(t, build(errors.New("bug")), line); again.Failure == nil || again.Failure.Node != "charge" {
		t.Errorf("the failure was not reproduced: %+v", again)
	}
	fixed := cairntest.Replay(t, build(nil), line)
	if want := (Order{true, "receipt-1", "<bug>"}); fixed.Err != nil || fixed.State != want || len(fixed.Calls) != 0 {
		t.Errorf("got %+v", fixed)
	}
}
