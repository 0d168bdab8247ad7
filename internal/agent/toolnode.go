package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// unknownResult keeps the model from taking a null for a call that did nothing.
const unknownResult = "The call has happened or may have, and its result is not known. Do not repeat it. In place of the result: "

// toolNode makes a tool's node in the inner graph. If its calls may run side by side, it fans out over them.
func (l *loop) toolNode(tool Tool) *graph.Node {
	n := *tool.Node
	subgraph := n.Subgraph != ""
	if n.Uses = ""; !subgraph && n.Kind != graph.TaskKind { // whose limits would span all of a long piece of work
		n.Timeout = cmp.Or(n.Timeout, l.timeout)
	}
	if tool.ReadOnly || tool.listed != nil {
		n.Each = &graph.Each{Items: func(_ context.Context, view graph.View) ([]json.RawMessage, error) { return l.callsOf(tool, view) }}
	}
	n.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		call, due, err := l.callOf(tool, t.View, t.Item)
		if !due {
			return nil, err
		}
		args, err := tool.arguments(call)
		if err != nil { // as a failure, so that the engine looks at what the call has done under an earlier schema
			return nil, failure.New(failure.Invalid, err.Error())
		}
		t.Describe(args)
		var result json.RawMessage
		err = use(ctx, tool.Node.Uses, func() (err error) {
			result, err = tool.Run(ctx, t, args)
			return err
		})
		if err == nil && t.LacksResult() {
			return appending(resultOf(call, unknownResult+resultText(result), false)), nil
		} else if err == nil {
			return appending(resultOf(call, resultText(result), false)), nil
		}
		// A sub-agent that was stopped by this agent's limit must be where a replay goes on, so the model is not told.
		if subgraph && !graph.IsInterrupt(err) && visitOf(ctx).checkTokens(0) != nil {
			t.Last()
		}
		return nil, l.Redact(err)
	}
	n.Recover = func(view graph.View, item json.RawMessage, cause failure.Summary) ([]graph.Write, bool) {
		text, told := forTheModel(cause, subgraph)
		call, due, _ := l.callOf(tool, view, item)
		return appending(resultOf(call, text, true)), told && due
	}
	return &n
}

// callsOf returns a tool's calls that are due, each as a fan-out's item.
func (l *loop) callsOf(tool Tool, view graph.View) (calls []json.RawMessage, _ error) {
	c, err := load(view)
	for _, call := range c.due() {
		if called := l.tool(call.Name); called != nil && called.Node == tool.Node {
			calls = append(calls, jsonx.Must(call))
		}
	}
	return calls, err
}

// callOf returns the call that a task is for. There is none if a deploy has given the call's name to another tool.
func (l *loop) callOf(tool Tool, view graph.View, item json.RawMessage) (call llm.ToolCall, due bool, err error) {
	if item == nil {
		calls, err := l.callsOf(tool, view)
		if err != nil || len(calls) == 0 {
			return call, false, err
		}
		item = calls[0]
	}
	err = json.Unmarshal(item, &call)
	return call, err == nil, err
}

// forTheModel returns what the model is told of a tool's failure, or false if
// the failure is the agent's.
func forTheModel(cause failure.Summary, subgraph bool) (string, bool) {
	switch {
	case cause.Uncertain: // the model might well call again, under a new key
		return "", false
	case cause.Class == failure.Panic, !subgraph && cause.Class == failure.Structural: // a bug
		return "", false
	case subgraph && providersFault(cause):
		return "", false
	}
	// A refusal's own words help the model. Any other raw error stays with operators.
	text := cause.Message
	if !subgraph && (cause.Class == failure.Invalid || cause.Class == failure.Unclassified) {
		text = cause.Detail
	}
	node := &failure.NodeError{Node: cause.Node, Attempts: cause.Attempts, Err: errors.New("")}
	return cmp.Or(strings.TrimPrefix(text, node.Error()), "the tool failed"), true
}
