package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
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
	graph   *graph.Graph
	timeout time.Duration // of each call
}

func (l *loop) build(retry failure.Policy) error {
	nodes := []*graph.Node{{Name: modelNode, Timeout: l.timeout, Run: l.modelStep, Recover: l.fallBack}}
	route := graph.Route{To: []string{modelNode}, Among: l.next}
	for _, tool := range l.Tools {
		if err := l.checkTool(tool); err != nil {
			return fmt.Errorf("tool %q: %w", tool.Node.Name, err)
		}
		nodes, route.To = append(nodes, l.toolNode(tool)), append(route.To, tool.Node.Name)
	}
	for _, n := range nodes {
		n.Routes = []graph.Route{route}
	}
	l.graph = &graph.Graph{Name: "agent", Inner: true, Start: []string{modelNode}, Nodes: nodes, Retry: retry, Merge: map[string]graph.Op{"messages": graph.Append}}
	if l.Summarize {
		l.graph.FreshStart = &graph.FreshStart{Attempts: l.Turns + excerptHalvings, Input: askForSummary}
	}
	return l.graph.Compile()
}

// next names the tools whose calls are due, or else the model's node.
func (l *loop) next(view graph.View) (names []string, _ error) {
	c, err := load(view)
	if err != nil || c.Progress.Next == "" {
		return nil, err
	}
	for _, call := range c.due() {
		if tool := l.tool(call.Name); tool != nil && !slices.Contains(names, tool.Node.Name) {
			names = append(names, tool.Node.Name)
		}
	}
	if names == nil {
		return []string{modelNode}, nil
	}
	return names, nil
}

// modelStep leaves no trace in the conversation if it fails.
func (l *loop) modelStep(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
	c, err := load(t.View)
	if err != nil {
		return nil, err
	}
	if l.refuseCalls(c); len(c.due()) == 0 {
		if err := l.turn(ctx, t, c); err != nil {
			return nil, err
		}
	}
	return c.writes(), nil
}

// turn is one call to the model.
func (l *loop) turn(ctx context.Context, t *graph.Try, c *conversation) error {
	v, p := visitOf(ctx), &c.Progress
	if l.outOfTurns(p) {
		return failure.New(failure.Structural, fmt.Sprintf("the agent reached its limit of %d turns", l.Turns))
	} else if err := v.checkTokens(c.billed + p.Tokens.Total - p.TokensBefore); err != nil {
		return err
	}
	if p.Excerpt > 0 {
		return l.summarize(ctx, t, c)
	}
	if p.Turns == 0 && v.told.length > 0 && len(transcript(v.told.messages)) > 1 {
		p.Length = v.told.length
	}
	if after := l.SummarizeAfter; after > 0 && p.Length > after {
		return failure.New(failure.Wedged, fmt.Sprintf("the conversation has %d tokens, and is summarized after %d", p.Length, after))
	}

	r := llm.Request{System: v.told.system, Messages: transcript(c.after(v.told.messages))}
	if l.Answer != nil {
		r.Schema = l.Answer.text
	}
	reads, err := l.offerTools(ctx, t, &r)
	if err != nil {
		return l.Redact(err)
	}
	reply, text, err := l.call(ctx, t, c, r, l.Stream)
	if err != nil {
		return err
	}
	p.count(reply)
	switch calls := len(reply.Calls); {
	case calls == 0:
		return l.Redact(l.takeAnswer(c, reply, text))
	case len(l.Tools) == 0:
		return failure.New(failure.Invalid, "the model called a tool in place of an answer, and this node has none")
	case calls > callsPerTurn:
		return failure.New(failure.Invalid, fmt.Sprintf("the model made %d tool calls in one turn; the limit is %d", calls, callsPerTurn))
	}
	for i, call := range reply.Calls { // on record, so that no deploy changes a step that has begun
		tool := l.tool(call.Name)
		reply.Calls[i].Beside = reads[tool] && l.refusal(call) == nil && !t.Format1 && len(reply.Calls) <= t.Limits.Items
	}
	p.Next = modelNode
	c.addCalls(reply.Message)
	l.refuseCalls(c)
	return nil
}

func (l *loop) outOfTurns(p *position) bool { return p.Turns-p.TurnsBefore >= l.Turns }
