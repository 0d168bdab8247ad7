package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
	"github.com/cairn/cairn/pipeline"
)

// Tool is something that an [Agent] may call. Make one with [Func], [Effect], [Task],
// [Ask], [Subgraph] or [MCP]. One tool can serve many agents.
//
// A tool's failure is retried under its policy, and then goes back to the model.
// The model sees the whole text of an error that has no class or is
// failure.Invalid, and the safe message of any other. The agent fails instead if
// the tool panicked, or if its effect may have happened.
type Tool[S any] struct {
	name, description string
	options           []pipeline.NodeOption
	readOnly          bool
	server            *MCPServer[S] // in place of the rest

	args func() (*agent.Shape, error)
	kind typed.Kinds
	// define returns what one try of one call does.
	define func(*typed.Draft) toolRun
}

type toolRun = func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error)

// With returns the tool with settings of its own: [pipeline.Retry],
// [pipeline.Timeout], [pipeline.Uses], [pipeline.Was], or [pipeline.Fresh] for a [Subgraph].
func (t Tool[S]) With(options ...pipeline.NodeOption) Tool[S] {
	t.options = slices.Concat(t.options, options)
	return t
}

// ReadOnly returns the tool as one that changes nothing. Such calls of one turn run side by side.
func (t Tool[S]) ReadOnly() Tool[S] {
	t.readOnly = true
	return t
}

func (t Tool[S]) build(owner *typed.Definition) ([]agent.Tool, error) {
	if t.server != nil {
		return t.server.tools(typed.Make(owner, t.name, typed.PlainNode, t.options), t.readOnly)
	} else if t.define == nil {
		return nil, errors.New("it has no function or graph")
	}
	args, err := t.args()
	if err != nil {
		return nil, fmt.Errorf("its arguments: %w", err)
	}
	built := agent.Tool{Description: t.description, Args: args, ReadOnly: t.readOnly}
	built.Node = typed.Make(owner, t.name, t.kind, typed.With(t.options, func(d *typed.Draft) error {
		built.Run = t.define(d)
		return nil
	}))
	return []agent.Tool{built}, nil
}

// Func makes a tool of a function that is harmless to repeat. A is a struct, whose
// fields and jsonschema tags tell the model what to pass. Take what the model must
// not choose, such as the customer, from state. The result reaches the model as JSON.
//
// The function runs as a node does, so it can use [idempotency.Do], [pipeline.Ask]
// and [pipeline.Progress]. Each call of the tool has effect keys of its own.
func Func[S, A, R any](name, description string, run func(ctx context.Context, state S, args A) (R, error)) Tool[S] {
	tool := Tool[S]{name: name, description: description, args: shapeOf[A]}
	if run == nil {
		return tool
	}
	call := func(ctx context.Context, _ *graph.Try, data json.RawMessage) (json.RawMessage, error) {
		state, args, err := decode[S, A](ctx, data)
		if err != nil {
			return nil, err
		}
		result, err := run(ctx, state, args)
		if err != nil {
			return nil, err
		}
		encoded, err := typed.Encode("the tool's result", &result)
		// A bug, which the model must not take for a call that did nothing.
		return encoded, failure.Mark(failure.Structural, err)
	}
	tool.kind, tool.define = typed.PlainNode, func(*typed.Draft) toolRun { return call }
	return tool
}

func decode[S, A any](ctx context.Context, data json.RawMessage) (state S, args A, err error) {
	if state, err = typed.Decode[S](agent.Owner(ctx).State); err == nil {
		args, err = typed.DecodeValue[A]("the arguments object", data)
	}
	return state, args, err
}

// Effect is [Func] for a function that changes something. It runs inside
// [idempotency.Do], with its modes, and gets the key to send to the provider.
//
// An error that leaves the outcome open fails the agent, since the model might call
// again under a new key. To refuse a call, return one of class [failure.Invalid].
func Effect[S, A, R any](name, description string, run func(ctx context.Context, state S, args A, key string) (R, error), options ...idempotency.Option) Tool[S] {
	if run == nil {
		return Tool[S]{name: name}
	}
	return Func(name, description, func(ctx context.Context, state S, args A) (R, error) {
		// Not the tool's name, which may change: this one is part of the key.
		return idempotency.Do(ctx, "call", func(ctx context.Context, key string) (R, error) {
			return run(ctx, state, args, key)
		}, options...)
	})
}

// Task is [Effect] for a call that a taker makes; see [idempotency.Task]. input builds what the taker gets, and the
// model gets its result. It has no time limit unless the tool has its own.
func Task[S, A, I any](name, description, task string, input func(state S, args A) I, options ...idempotency.Option) Tool[S] {
	if input == nil {
		return Tool[S]{name: name}
	}
	tool := Func(name, description, func(ctx context.Context, state S, args A) (json.RawMessage, error) {
		return idempotency.Task[json.RawMessage](ctx, "call", task, input(state, args), options...)
	})
	define := tool.define
	tool.define = func(d *typed.Draft) toolRun {
		d.Node.Kind = graph.TaskKind
		return define(d)
	}
	return tool
}

// Ask makes a tool that puts the model's question to a person, after question's
// own Text if it has one. The job pauses until the answer, and holds no worker.
func Ask[S, T any](name, description string, question pipeline.Question[T]) Tool[S] {
	type args struct {
		Question string `json:"question"`
	}
	tool := Func(name, description, func(ctx context.Context, _ S, a args) (T, error) {
		q := question
		q.Text = strings.TrimSpace(q.Text + " " + a.Question)
		return pipeline.Ask(ctx, q)
	})
	tool.args = func() (*agent.Shape, error) { return agent.QuestionArgs(), nil }
	return tool
}

// Subgraph makes a tool of a graph, such as another agent's. input makes its first
// state, and the model gets its output. If the child fails over a provider, the
// model is not told: the tool is retried under its policy, and then fails the agent.
func Subgraph[S, A, C any](name, description string, child *pipeline.Graph[C], input func(state S, args A) C) Tool[S] {
	tool := Tool[S]{name: name, description: description, args: shapeOf[A]}
	if child == nil || input == nil {
		return tool
	}
	tool.kind, tool.define = typed.SubgraphNode, func(d *typed.Draft) toolRun { return callChild(d.Calls(child), input) }
	return tool
}

func callChild[S, A, C any](sub graph.Sub, input func(S, A) C) toolRun {
	return func(ctx context.Context, t *graph.Try, data json.RawMessage) (json.RawMessage, error) {
		state, args, err := decode[S, A](ctx, data)
		if err != nil {
			return nil, err
		}
		first, err := typed.EncodeState(new(input(state, args)))
		if err != nil {
			return nil, err
		}
		return t.Call(ctx, sub, first)
	}
}
