// Package agent is the model node and the agent node, for Go graphs and graph files alike.
//
// An agent is an inner graph with one node for the model and one for each tool.
// Every model call and every tool call is thus a step of the engine, with its own
// checkpoint, attempts and effect keys. loop.go builds that graph, conversation.go
// is its state, and call.go chooses a provider.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/jsonx/schema"
)

const (
	defaultTurns   = 20
	defaultTimeout = 5 * time.Minute
)

// Spec describes a node. Without tools it is a model node.
type Spec struct {
	// Providers has the node's own and then its fallbacks.
	Providers []Provider
	// Answer, if set, is the form of the answer, which is otherwise text.
	Answer                *Shape
	Stream, RetryStreamed bool

	Tools          []Tool
	Turns, Tokens  int
	Summarize      bool
	SummarizeAfter int // tokens in the conversation; if zero, only when the provider refuses it

	// Redact, if set, takes secrets out of the error of each model call and tool call.
	Redact func(error) error
}

// Provider is a model and the dependency that guards it, if any.
type Provider struct {
	Client *llm.Client
	Uses   string
}

// Shape is the JSON Schema of an object.
type Shape struct {
	text     json.RawMessage
	compiled *schema.Schema
}

// NewShape compiles a schema, which must be compact JSON.
func NewShape(text json.RawMessage) (*Shape, error) {
	compiled, err := schema.Compile(text)
	if err != nil {
		return nil, err
	}
	if gjson.GetBytes(text, "type").Str != "object" {
		return nil, errors.New("the schema must have type: object, since providers take no other")
	}
	return &Shape{text, compiled}, nil
}

// Input is what one visit of the node tells the model.
type Input struct {
	System string `json:"system,omitempty"`
	Prompt string `json:"prompt"`
}

// Result is what the node returns.
type Result struct {
	Answer json.RawMessage `json:"answer"`
	Model  string          `json:"model"`
	Turns  int             `json:"turns"`
	Tokens Tokens          `json:"tokens"`
}

// Tokens counts those of the calls that succeeded.
type Tokens struct {
	Input  int `json:"input"`
	Output int `json:"output"`
	Total  int `json:"total"`
}

// Run is one try of the node. Its result is a [Result].
type Run func(ctx context.Context, t *graph.Try, in Input) (json.RawMessage, error)

// Install fits node to the spec, and returns what its tries must do. The node's
// policy, time limit and dependency come to apply to each call within it.
func Install(node *graph.Node, spec Spec) (Run, error) {
	spec.Providers[0].Uses = cmp.Or(spec.Providers[0].Uses, node.Uses)
	spec.Turns = cmp.Or(spec.Turns, defaultTurns)
	if spec.Redact == nil {
		spec.Redact = func(err error) error { return err }
	}
	node.Uses, node.Timeout = "", cmp.Or(node.Timeout, defaultTimeout)

	l := &loop{Spec: spec}
	run := l.once
	if len(spec.Tools) > 0 || len(spec.Providers) > 1 {
		if err := l.build(node.Retry, node.Timeout); err != nil {
			return nil, err
		}
		node.Child = l.graph
		// Or the attempts of a call would multiply with those of the node.
		node.Retry, node.Timeout, run = failure.Policy{Attempts: 1}, 0, l.run
	}
	return func(ctx context.Context, t *graph.Try, in Input) (json.RawMessage, error) {
		if blank(in.Prompt) {
			return nil, failure.New(failure.Invalid, "the prompt is empty")
		}
		return run(context.WithValue(ctx, ownerKey{}, t), t, in)
	}, nil
}

// once is a lone call to a lone provider, which needs no checkpoint but the node's own.
func (l *loop) once(ctx context.Context, t *graph.Try, in Input) (json.RawMessage, error) {
	c := &conversation{Input: in}
	if err := l.turn(ctx, t, c); err != nil {
		return nil, err
	}
	return jsonx.Must(c.Progress.Result), nil
}

type ownerKey struct{}

// Owner returns the try of the agent node itself, whose state is the user's.
// The try of a tool has the conversation as its state.
func Owner(ctx context.Context) *graph.Try { return ctx.Value(ownerKey{}).(*graph.Try) }

// use makes a call under a dependency, if it names one. The owner does the
// asking, because a dependency's Per reads the user's state.
func use(ctx context.Context, dependency string, call func() error) error {
	if dependency == "" {
		return call()
	}
	return Owner(ctx).Use(ctx, dependency, call)
}
