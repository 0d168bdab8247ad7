package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	// modelNode is part of stored paths, so it can never change.
	modelNode = "model"
	// callsPerTurn, with the limit on turns, is what bounds the inner graph's steps.
	callsPerTurn = 128
)

// loop is a Spec with its inner graph.
type loop struct {
	Spec
	graph *graph.Graph
}

func (l *loop) build(retry failure.Policy, timeout time.Duration) error {
	nodes := []*graph.Node{{Name: modelNode, Timeout: timeout, Run: l.step(l.turn), Recover: l.fallBack}}
	for _, tool := range l.Tools {
		if err := l.checkTool(tool); err != nil {
			return fmt.Errorf("tool %q: %w", tool.Node.Name, err)
		}
		nodes = append(nodes, l.toolNode(tool, timeout))
	}
	var routes []graph.Route
	for _, n := range nodes {
		routes = append(routes, graph.Route{To: []string{n.Name}, If: func(_ context.Context, view graph.View) (bool, error) {
			return gjson.Get(view.State.Field("progress"), "next").Str == n.Name, nil
		}})
	}
	routes = append(routes, graph.Route{}) // the end
	for _, n := range nodes {
		n.Routes = routes
	}
	l.graph = &graph.Graph{Name: "agent", Inner: true, Start: []string{modelNode}, Nodes: nodes, Retry: retry, Output: output}
	if l.Summarize {
		l.graph.FreshStart = &graph.FreshStart{Attempts: l.Turns + excerptHalvings, Input: askForSummary}
	}
	return l.graph.Compile()
}

func (l *loop) run(ctx context.Context, t *graph.Try, in Input) (json.RawMessage, error) {
	return t.Call(ctx, graph.Sub{Name: l.graph.Name, Graph: l.graph}, jsonx.Must(in))
}

func output(_ context.Context, view graph.View) (json.RawMessage, error) {
	c, err := load(view)
	if err != nil {
		return nil, err
	}
	return jsonx.Must(c.Progress.Result), nil
}

// step makes a node of a change to the conversation. A change that fails leaves no trace.
func (l *loop) step(change func(context.Context, *graph.Try, *conversation) error) func(context.Context, *graph.Try) ([]graph.Write, error) {
	return func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		c, err := load(t.View)
		if err != nil {
			return nil, err
		}
		if err := change(ctx, t, c); err != nil {
			return nil, err
		}
		return c.writes(), nil
	}
}

// turn is one call to the model.
func (l *loop) turn(ctx context.Context, t *graph.Try, c *conversation) error {
	if err := l.checkLimits(c.Progress); err != nil {
		return err
	}
	if c.Progress.Excerpt > 0 {
		return l.summarize(ctx, t, c)
	}
	if after := l.SummarizeAfter; after > 0 && c.Progress.Length > after {
		return failure.New(failure.Wedged, fmt.Sprintf("the conversation has %d tokens, and is summarized after %d", c.Progress.Length, after))
	}

	reply, err := l.call(ctx, t, c.Progress, l.request(c), l.Stream)
	if err != nil {
		return err
	}
	c.Progress.count(reply)
	switch calls := len(reply.Calls); {
	case calls == 0 || len(l.Tools) == 0:
		c.Progress.Next = ""
		c.Progress.Answer, err = l.answer(reply.Text)
		return l.Redact(err)
	case calls > callsPerTurn:
		return failure.New(failure.Invalid, fmt.Sprintf("the model made %d tool calls in one turn; the limit is %d", calls, callsPerTurn))
	}
	c.addCalls(reply.Message)
	l.advance(c)
	return nil
}

func (l *loop) checkLimits(p progress) error {
	if p.Turns-p.TurnsBefore >= l.Turns {
		return failure.New(failure.Structural, fmt.Sprintf("the agent reached its limit of %d turns", l.Turns))
	}
	if spent := p.Tokens.Total - p.TokensBefore; l.Tokens > 0 && spent >= l.Tokens {
		return failure.New(failure.Structural, fmt.Sprintf("the agent has spent %d tokens; its limit is %d", spent, l.Tokens))
	}
	return nil
}

func (l *loop) request(c *conversation) llm.Request {
	r := llm.Request{System: c.System, Messages: c.transcript()}
	for _, tool := range l.Tools {
		r.Tools = append(r.Tools, llm.Tool{Name: tool.Node.Name, Description: tool.Description, Args: tool.Args.text})
	}
	if l.Answer != nil {
		r.Schema = l.Answer.text
	}
	return r
}

func (l *loop) answer(text string) (json.RawMessage, error) {
	if l.Answer == nil {
		return jsonx.Must(text), nil
	}
	answer, err := jsonx.Compact([]byte(unfenced(text)))
	if err == nil {
		err = l.Answer.compiled.Validate(answer)
	}
	if err != nil {
		err = fmt.Errorf("%w; it was: %s", err, text)
		return nil, &failure.Error{Class: failure.Invalid, Message: "the model's answer does not fit the schema", Err: err}
	}
	return answer, nil
}

// unfenced takes off the Markdown in which a server that enforces no schema often wraps JSON.
func unfenced(text string) string {
	code, opened := strings.CutPrefix(strings.TrimSpace(text), "```")
	code, closed := strings.CutSuffix(code, "```")
	if !opened || !closed {
		return text
	}
	return strings.TrimPrefix(code, "json")
}
