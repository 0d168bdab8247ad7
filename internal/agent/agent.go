// Package agent is the model node and the agent node, for Go graphs and graph files alike.
//
// An agent is an inner graph with one node for the model and one for each tool.
// Every model call and every tool call is thus a step of the engine, with its own
// checkpoint, attempts and effect keys. loop.go builds that graph, conversation.go
// is its state, and call.go chooses a provider. What the node was told is no part of
// that state: input.go reads it anew on each run, so a mended prompt takes effect.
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
	"github.com/cairn/cairn/progress"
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
	Answer *Shape
	// StreamOnce rules out another try once any text has been streamed.
	Stream, StreamOnce bool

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

// Result is what the node returns.
type Result struct {
	Answer json.RawMessage `json:"answer"`
	Model  string          `json:"model"`
	Turns  int             `json:"turns"`
	// Tokens counts every call that was billed, in all of the node's tries and sub-agents.
	Tokens   progress.Tokens `json:"tokens"`
	Messages json.RawMessage `json:"messages,omitempty"`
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

	l := &loop{Spec: spec, timeout: node.Timeout}
	if len(spec.Tools) > 0 || len(spec.Providers) > 1 {
		if err := l.build(node.Retry); err != nil {
			return nil, err
		}
		node.Child = l.graph
		// Or the attempts of a call would multiply with those of the node.
		node.Retry, node.Timeout = failure.Policy{Attempts: 1}, 0
	}
	return l.run, nil
}

func (l *loop) run(ctx context.Context, t *graph.Try, in Input) (json.RawMessage, error) {
	told, err := in.read()
	if err != nil {
		return nil, l.Redact(err)
	}
	outer, _ := ctx.Value(visitKey{}).(*visit)
	v := &visit{try: t, told: told, tokens: l.Tokens, outer: outer}
	defer v.endSessions()
	ctx = context.WithValue(ctx, visitKey{}, v)

	converse := l.once
	if l.graph != nil {
		converse = l.inSteps
	}
	c, err := converse(ctx, t, in)
	if err != nil {
		return nil, err
	}
	spent, err := t.Spent()
	result := c.Progress.Result
	result.Tokens, result.Messages = result.Tokens.Plus(spent.Tokens), told.continued(c, &l.Spec)
	return jsonx.Must(result), err
}

// once is for a lone provider and no tools, which need no checkpoint but the node's own.
func (l *loop) once(ctx context.Context, t *graph.Try, _ Input) (*conversation, error) {
	for c := (&conversation{}); ; {
		if err := l.turn(ctx, t, c); err != nil || c.Progress.Next == "" {
			return c, err
		} else if err := t.StoreBills(); err != nil { // the answer is asked for again
			return c, err
		}
	}
}

func (l *loop) inSteps(ctx context.Context, t *graph.Try, in Input) (*conversation, error) {
	first := json.RawMessage("{}")
	if t.Format1 { // release 1 reads these from the state
		first = jsonx.Must(map[string]string{"system": in.System, "prompt": in.Prompt})
	}
	last, err := t.Call(ctx, graph.Sub{Name: l.graph.Name, Graph: l.graph}, first)
	if err != nil {
		return nil, err
	}
	return decode(last)
}
