package model_test

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// fleet is a worker on real servers.
type fleet struct {
	testenv.Env
	t      *testing.T
	ctx    context.Context
	client *jobs.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startFleet(t *testing.T, g *pipeline.Graph[ticket], hooks ...redis.Hook) fleet {
	env := testenv.Env{NATS: testenv.StartNATS(t, nil), Redis: testenv.StartRealRedis(t)}
	config := worker.Config{NATS: env.NATS.Connect(), Redis: env.Redis.Connect(), Retry: failure.Policy{Backoff: time.Millisecond}}
	for _, hook := range hooks {
		config.Redis.AddHook(hook)
	}
	w := must(worker.New(config, g))
	ctx, cancel := context.WithTimeout(context.Background(), 3*testenv.Patience)
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		equal(t, "the worker's error", testenv.Receive(t, "the worker to stop", done), nil)
	})
	return fleet{env, t, ctx, must(jobs.NewClient(env.NATS.Connect(), ""))}
}

func (f fleet) enqueue(id string, input ticket) {
	testenv.Eventually(f.t, "the worker's stream", func() bool {
		_, err := f.client.Enqueue(f.ctx, "support", input, jobs.ID(id))
		return err == nil
	})
}

func (f fleet) ends(id string, want jobs.Status) {
	f.t.Helper()
	if record := must(f.client.Wait(f.ctx, id)); record.Status != want {
		f.t.Fatalf("job %s is %s (%v); want %s", id, record.Status, record.Failure, want)
	}
}

func (f fleet) run(id string, input ticket, want jobs.Status) {
	f.t.Helper()
	f.enqueue(id, input)
	f.ends(id, want)
}

func TestAnOpenBreakerSendsCallsToTheFallback(t *testing.T) {
	t.Parallel()
	first := serve(t, model.OpenAI, func(r llmtest.Request) llmtest.Reply {
		if r.Prompt == "down" {
			return outage
		}
		return hello
	})
	second := serve(t, model.Anthropic, llmtest.Steps(useLookup, hello))
	first.provider.Uses, second.provider.Uses = "first", "second"
	g := agentGraph(first.request(second), tools(lookup))
	g.Dependency(pipeline.Dependency[ticket]{Name: "first", Failures: 2, Cooldown: time.Hour, Per: func(t ticket) string { return t.Customer }})
	g.Dependency(pipeline.Dependency[ticket]{Name: "second"})
	f := startFleet(t, g)
	requests := func() []int { return []int{len(first.Requests()), len(second.Requests())} }

	f.run("opens", ticket{Customer: "a", Text: "down"}, jobs.Succeeded)
	f.run("skips", ticket{Customer: "a", Text: "down"}, jobs.Succeeded)
	equal(t, "requests with the breaker open", requests(), []int{2, 4})
	f.run("other", ticket{Customer: "b", Text: "up"}, jobs.Succeeded)
	equal(t, "requests after another tenant's job", requests(), []int{3, 4})

	// With every provider down, a job waits.
	operator := deps.New(f.Redis.Connect(), "cairn")
	equal(t, "holding", operator.Hold(f.ctx, "first", "", "test"), nil)
	equal(t, "holding", operator.Hold(f.ctx, "second", "", "test"), nil)
	f.enqueue("waits", ticket{Customer: "b", Text: "up"})
	testenv.Eventually(t, "the job to wait", func() bool {
		record, _ := f.client.Get(f.ctx, "waits")
		return record.Status == jobs.Waiting
	})
	equal(t, "releasing", operator.Release(f.ctx, "first", ""), nil)
	f.ends("waits", jobs.Succeeded)
	equal(t, "requests after the release", requests(), []int{4, 4})
}

func TestARateLimitIsWaitedOutAndTakesNoFallback(t *testing.T) {
	t.Parallel()
	first, second := serve(t, model.OpenAI, llmtest.Steps(useLookup, hello)), serve(t, model.OpenAI, inTurn(hello))
	g := agentGraph(first.request(second), tools(lookup), pipeline.Uses("first"))
	g.Dependency(pipeline.Dependency[ticket]{Name: "first", Rate: 1})
	startFleet(t, g).run("job", question, jobs.Succeeded)
	equal(t, "requests", []int{len(first.Requests()), len(second.Requests())}, []int{2, 0})
}

func TestKeptStepsHaveThePrompts(t *testing.T) {
	t.Parallel()
	provider := serve(t, model.OpenAI, llmtest.Steps(useLookup, hello))
	g := pipeline.New[ticket]("support", pipeline.KeepSteps())
	g.Start(model.Agent(g, "reply", provider.request(), tools(lookup), keep))
	f := startFleet(t, g)
	f.run("job", question, jobs.Succeeded)

	var prompts []string
	for _, step := range must(must(checkpoints.NewClient(f.NATS.Connect(), f.Redis.Connect(), "")).Get(f.ctx, "job")).Steps {
		for _, call := range step.Calls {
			prompts = append(prompts, string(call.Sent))
		}
	}
	if len(prompts) != 2 || !strings.Contains(prompts[0], provider.Requests()[0].Prompt) {
		t.Errorf("the steps have %q", prompts)
	}
}

func TestAReplayRenewsTheLimitsAndReturnsToTheFirstProvider(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	script := llmtest.Steps(useLookup, useLookup, useLookup, hello)
	first := serve(t, model.OpenAI, func(r llmtest.Request) llmtest.Reply {
		if !mended.Load() {
			return llmtest.Reply{Status: http.StatusUnauthorized}
		}
		return script(r)
	})
	second := serve(t, model.Anthropic, script)
	f := startFleet(t, agentGraph(first.request(second), model.Loop[ticket]{Tools: []model.Tool[ticket]{lookup}, Turns: 2}))
	f.run("job", question, jobs.Dead)

	mended.Store(true)
	f.replay(deadletter.ReplayOptions{})
	f.ends("job", jobs.Succeeded)
	equal(t, "requests", []int{len(first.Requests()), len(second.Requests())}, []int{1 + 2, 2})
}

// talkBytes counts the commands that name a job "talk…". Redis's own count has the sweep's too, which grow with time.
type talkBytes struct{ atomic.Int64 }

func (b *talkBytes) count(commands ...redis.Cmder) {
	for _, command := range commands {
		if text := command.String(); strings.Contains(text, ":talk") {
			b.Add(int64(len(text)))
		}
	}
}

func (*talkBytes) DialHook(next redis.DialHook) redis.DialHook { return next }

func (b *talkBytes) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		b.count(command)
		return next(ctx, command)
	}
}

func (b *talkBytes) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		b.count(commands...)
		return next(ctx, commands)
	}
}

func TestAConversationCostsLinearBytesInRedis(t *testing.T) {
	t.Parallel()
	const resultBytes = 2000
	provider := serve(t, model.OpenAI, func(r llmtest.Request) llmtest.Reply {
		if strconv.Itoa(len(r.Results)) == r.Prompt {
			return hello
		}
		return useRefund
	})
	refund := refundWith(func(string) (string, error) { return strings.Repeat("x", resultBytes), nil })
	var sent talkBytes
	f := startFleet(t, agentGraph(provider.request(), model.Loop[ticket]{Tools: []model.Tool[ticket]{refund}, Turns: 100}), &sent)
	perTurn := func(turns int) int {
		sent.Store(0)
		f.run(fmt.Sprint("talk", turns), ticket{Text: strconv.Itoa(turns)}, jobs.Succeeded)
		return int(sent.Load()) / turns
	}
	perTurn(1) // loads the scripts
	short, long := perTurn(10), perTurn(60)
	t.Logf("bytes sent to Redis for each turn: %d over 10 turns, %d over 60", short, long)
	if long < resultBytes || long > short*3/2 {
		t.Errorf("a turn costs %d bytes in a conversation of 10, and %d in one of 60", short, long)
	}
}

func TestAChatCostsLinearBytesInRedis(t *testing.T) {
	t.Parallel()
	const replyBytes = 2000
	provider := serve(t, model.OpenAI, inTurn(llmtest.Reply{Text: strings.Repeat("x", replyBytes)}))
	var sent talkBytes
	f := startFleet(t, chatGraph(provider.chat(), tools(lookup)), &sent)
	perTurn := func(turns int) int {
		id := fmt.Sprint("talk", turns)
		sent.Store(0)
		f.enqueue(id, question)
		for i := range turns { // all but the first come during a reply
			must(f.client.Signal(f.ctx, jobs.Signal{Name: "message", Key: id, Data: strings.Repeat("y", turns-1-i)}))
		}
		f.ends(id, jobs.Succeeded)
		said := provider.last().Said
		equal(t, "the last request", []any{len(said), said[len(said)-1]}, []any{2*turns - 1, "user: y"})
		return int(sent.Load()) / turns
	}
	perTurn(2) // loads the scripts
	short, long := perTurn(10), perTurn(60)
	t.Logf("bytes sent to Redis for each turn: %d over 10 turns, %d over 60", short, long)
	if long < replyBytes || long > short*3/2 {
		t.Errorf("a turn costs %d bytes in a chat of 10, and %d in one of 60", short, long)
	}
}

func TestOtherPackagesDoNotLinkTheSDKs(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./worker", "./jobs", "./cairntest", "./deadletter", "./internal/graphfile", "./cmd/enqueue")
	list.Dir = testenv.Root()
	linked := string(must(list.Output()))
	if strings.Contains(linked, "openai-go") || strings.Contains(linked, "anthropic-sdk-go") || strings.Contains(linked, "modelcontextprotocol") || !strings.Contains(linked, "go-redis") {
		t.Errorf("they link:\n%s", linked)
	}
}
