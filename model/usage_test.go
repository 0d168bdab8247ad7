package model_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
)

func billed(calls int) progress.Usage {
	return progress.Usage{Calls: calls, Tokens: progress.Tokens(spent(calls))}
}

// replay and record are for the job named "job".
func (f fleet) replay(options deadletter.ReplayOptions) {
	dead := must(deadletter.NewClient(f.NATS.Connect(), f.Redis.Connect(), ""))
	testenv.Eventually(f.t, "the dead letter", func() bool { _, err := dead.Show(f.ctx, "job"); return err == nil })
	must(dead.Replay(f.ctx, deadletter.Selection{IDs: []string{"job"}}, options))
}

func (f fleet) record() jobs.Record {
	return must(must(checkpoints.NewClient(f.NATS.Connect(), f.Redis.Connect(), "")).Get(f.ctx, "job"))
}

func TestAnAnswerOffItsSchemaIsAskedForAgainAndPaidFor(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		const good = `{"kind":"refund","urgency":2}`
		for _, loop := range []model.Loop[ticket]{{}, tools(lookup)} {
			f := serve(t, api, inTurn(llmtest.Reply{Text: "Sure!"}, llmtest.Reply{Text: `{"kind":"refund","urgency":9}`}, llmtest.Reply{Text: good}))
			var got model.Result[verdict]
			g, r, store := pipeline.New[ticket]("triage"), f.request(), func(_ *ticket, r model.Result[verdict]) { got = r }
			if r.Stream = true; loop.Tools == nil {
				g.Start(model.Call(g, "sort", r, store))
			} else {
				g.Start(model.Agent(g, "sort", r, loop, store))
			}
			result := cairntest.Run(t, g, question)
			succeeds(t, result)
			equal(t, "result", []any{got.Answer, got.Tokens, roles(got.Messages())}, []any{verdict{"refund", 2}, spent(3), "ua"})
			equal(t, "usage", result.Usage, map[string]progress.Usage{f.provider.Model: billed(3)})
			equal(t, "the reason", strings.Contains(f.last().Prompt, "/urgency: maximum: got 9, want 5"), true)
			equal(t, "first pieces", eventData(result.Events, events.Progress)[:2], []string{`{"turn":1,"offset":0,"text":"Sure!"}`, `{"turn":1,"offset":0,"text":""}`})
		}
		f := serve(t, api, inTurn(llmtest.Reply{Text: "Sure!"}))
		_, result := triage[verdict](t, f.request())
		fails(t, result, failure.Invalid, "does not fit the schema")
		equal(t, "usage of a dead job", result.Usage[f.provider.Model], billed(3))
	})
}

func TestASchemaKeepsItsOrderAndItsOpenObjects(t *testing.T) {
	t.Parallel()
	object := func(inner string) string {
		return `{"type":"object","properties":{"reasoning":{"type":"string"},"answer":` + inner + `}`
	}
	const closed = `,"additionalProperties":false}`
	for inner, sent := range map[string]string{
		`{"type":"array","maxItems":2,"items":{"type":"object","properties":{"z":{"enum":[12345678901234567890]},"a":{"type":"null"}}}}`: `{"type":"array","items":{"type":"object","properties":{"z":{"enum":[12345678901234567890]},"a":{"type":"null"}}` + closed + `,"description":"{maxItems: 2}"}`,

		`{"type":"object"}`: "", `{}`: "", `{"type":"object","additionalProperties":{"type":"string"}}`: "", `{"$ref":"#"}`: "",
		`{"anyOf":[{"type":"null"},{"type":"object","properties":{"a":{"type":"null"}},"additionalProperties":true}]}`: "",
	} {
		f := serve(t, model.Anthropic, inTurn(llmtest.Reply{Text: "{}"}))
		r := f.request()
		r.Schema = json.RawMessage(object(inner) + "}")
		_, result := triage[map[string]any](t, r)
		succeeds(t, result)
		enforced := f.last().Body.Get("output_config.format.schema")
		if sent == "" {
			equal(t, inner+" in words", []bool{enforced.Exists(), strings.HasSuffix(f.last().System, string(r.Schema))}, []bool{false, true})
		} else {
			equal(t, "properties", enforced.Get("properties").Raw, `{"reasoning":{"type":"string"},"answer":`+sent+`}`)
		}
	}
}

func TestAReferenceAtTheRootKeepsItsDefinitions(t *testing.T) {
	t.Parallel()
	f := serve(t, model.Anthropic, inTurn(llmtest.Reply{Text: "{}"}))
	r := f.request()
	r.Schema = json.RawMessage(`{"type":"object","$ref":"#/$defs/x","$defs":{"x":{"type":"object","properties":{"a":{"type":"null"}}}}}`)
	triage[map[string]any](t, r)
	equal(t, "sent", strings.Contains(f.last().Body.Raw, "$defs\\\":{"), true)
}

func TestFailedCallsCountInTheResultAndTheLimit(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
		cutOff := llmtest.Reply{Text: "half", Stop: "unheard_of"}
		f := serve(t, api, inTurn(cutOff, outage, hello))
		equal(t, "tokens", succeeds(t, cairntest.Run(t, callGraph(f.request()), question)).Result.Tokens, spent(2))

		f, loop := serve(t, api, inTurn(cutOff)), tools(lookup)
		loop.Tokens = 200
		fails(t, cairntest.Run(t, agentGraph(f.request(), loop), question), failure.Structural, "has spent 220 tokens")
	})
}

func TestALimitStopsASubAgentAndAReplayGoesOnInsideIt(t *testing.T) {
	t.Parallel()
	parent, expert := serve(t, model.OpenAI, llmtest.Steps(useExpert, hello)), serve(t, model.Anthropic, llmtest.Steps(useRefund, useLookup, hello))
	var refunds atomic.Int32
	loop := tools(delegate(agentGraph(expert.request(), tools(lookup, refundWith(func(string) (string, error) { refunds.Add(1); return "paid", nil })))))
	loop.Tokens = 300
	f := startFleet(t, agentGraph(parent.request(), loop))
	f.run("job", question, jobs.Dead)
	dead := f.record()
	equal(t, "failure", strings.HasSuffix(dead.Failure.Message, "the agent that called it has spent 330 tokens; its limit is 300"), true)
	equal(t, "usage", dead.Usage, map[string]progress.Usage{"openai-test": billed(1), "anthropic-test": billed(2)})

	f.replay(deadletter.ReplayOptions{})
	f.ends("job", jobs.Succeeded)
	equal(t, "usage at the end", f.record().Usage, map[string]progress.Usage{"openai-test": billed(2), "anthropic-test": billed(3)})
	equal(t, "told", []any{parent.last().Results, refunds.Load()}, []any{[]string{"hello there"}, int32(1)})
}

func TestUsageOutlivesFanOutsAndAFreshReplay(t *testing.T) {
	t.Parallel()
	provider := serve(t, model.OpenAI, inTurn(hello))
	g := pipeline.New[ticket]("support")
	one, two := model.Call(g, "one", provider.request(), func(*ticket, model.Result[string]) {}), model.Call(g, "two", provider.request(), keep)
	last := model.Call(g, "last", provider.request(), keep, pipeline.Join())
	var mended atomic.Bool
	check := g.Node("check", func(context.Context, *ticket) error {
		if !mended.Load() {
			return failure.New(failure.Invalid, "not yet")
		}
		return nil
	})
	g.Start(one, two)
	one.Then(last)
	two.Then(last)
	last.Then(check)
	f := startFleet(t, g)
	f.run("job", question, jobs.Dead)
	mended.Store(true)
	f.replay(deadletter.ReplayOptions{Fresh: true})
	f.ends("job", jobs.Succeeded)
	equal(t, "usage", f.record().Usage["openai-test"], billed(6))
}

func TestTheCallsOfACancelledJobCount(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		last  llmtest.Reply
		want  progress.Usage
		undos int
	}{
		"one that is cut off":                           {llmtest.Reply{Hang: true}, progress.Usage{Calls: 2, Unreported: 1, Tokens: billed(1).Tokens}, 0},
		"one that ends with the cancel":                 {hello, billed(2), 0},
		"one that is cut off, before an undo":           {llmtest.Reply{Hang: true}, progress.Usage{Calls: 2, Unreported: 1, Tokens: billed(1).Tokens}, 1},
		"one that ends with the cancel, before an undo": {hello, billed(2), 1},
	} {
		t.Run(name, func(t *testing.T) {
			calling, cancelled := make(chan struct{}), make(chan struct{})
			provider := serve(t, model.OpenAI, func(r llmtest.Request) llmtest.Reply {
				if len(r.Results) == 0 {
					return useLookup
				}
				close(calling)
				<-cancelled
				return c.last
			})
			g := agentGraph(provider.request(), tools(lookup))
			if c.undos > 0 {
				nothing := func(context.Context, *ticket) error { return nil }
				g = pipeline.New[ticket]("support")
				g.Start(g.Node("hold", nothing).Undo(g.Node("release", nothing))).Then(model.Agent(g, "reply", provider.request(), tools(lookup), keep))
			}
			f := startFleet(t, g)
			f.enqueue("job", question)
			testenv.Receive(t, "the second call", calling)
			if c.last.Hang {
				must(f.client.Cancel(f.ctx, "job"))
			} else { // in Redis alone, so that the worker learns of it from its next write
				ending := record.End(events.Cancelled, "test", time.Now())
				must(store.New(f.Redis.Connect(), "cairn", store.Options{}).Amend(f.ctx, store.Amendment{ID: "job", Generation: store.AnyGeneration, Move: store.Cancel, Batch: ending}))
			}
			close(cancelled)
			f.ends("job", jobs.Cancelled)
			testenv.Eventually(t, "the job to be closed", func() bool { return !f.record().EndedAt.IsZero() })
			equal(t, "usage", f.record().Usage["openai-test"], c.want)
			equal(t, "undos", len(f.record().Undos), c.undos)
		})
	}
}

func TestAnswersThatMissedTheirSchemaAreOnRecordBeforeTheNextCall(t *testing.T) {
	t.Parallel()
	calling, seen := make(chan struct{}), make(chan struct{})
	provider := serve(t, model.OpenAI, func(r llmtest.Request) llmtest.Reply {
		if len(r.Said) < 5 {
			return llmtest.Reply{Text: "Sure!"}
		}
		close(calling)
		<-seen
		return llmtest.Reply{Text: `{"id":"A1"}`}
	})
	g := pipeline.New[ticket]("support")
	g.Start(model.Call(g, "sort", provider.request(), func(*ticket, model.Result[order]) {}))
	f := startFleet(t, g)
	f.enqueue("job", question)
	testenv.Receive(t, "the third call", calling)
	equal(t, "what a crash would leave", f.record().Usage["openai-test"], billed(2))
	close(seen)
	f.ends("job", jobs.Succeeded)
	equal(t, "usage", f.record().Usage["openai-test"], billed(3))
}
