// Package model adds language models to graphs: [Call] for one call, and [Agent]
// for a loop of calls and tools in which every step is a checkpoint.
//
// It speaks to Anthropic, to OpenAI's Responses, to any server with OpenAI's Chat Completions
// and to MCP servers, through the official SDKs.
// Their retries are off: the node's policy is the only one.
// Programs that do not import this package do not link the SDKs.
package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/progress"
)

// Request says which model a node calls, and with what. S is the graph's state.
type Request[S any] struct {
	Provider Provider
	// Fallback lists the providers to go on with, in order. The next is taken while
	// one's breaker is open, and once it has spent its attempts or refused the account.
	Fallback []Provider

	System string
	// Messages is the conversation so far. Prompt and Files make the user's next message. One of the three is required.
	// Each is called again whenever the job goes on after a wait, a crash or a replay.
	Messages func(S) []Message
	Prompt   func(S) string
	Files    func(S) []File

	// Schema is a JSON Schema that the answer must meet. By default a struct's is
	// made from its fields and their jsonschema tags, and a string has none.
	Schema json.RawMessage

	// Stream sends the reply's text to the job's watchers as it arrives. If the call fails, they are told to begin again.
	Stream bool
	// StreamOnce is for watchers that cannot begin again, such as a voice. A try that has streamed is then neither retried
	// nor passed to a fallback. In a graph file, this is `retry_streamed: false`.
	StreamOnce bool
	// Deprecated: It has no effect. A try that has streamed is retried unless StreamOnce is set.
	RetryStreamed bool
}

// Loop is what makes a node an agent: its tools and its bounds.
type Loop[S any] struct {
	Tools []Tool[S]

	Turns  int // model calls at most; default 20
	Tokens int // no model call starts once this many are spent, sub-agents' included; unlimited if zero

	// Summarize starts afresh from a summary when the provider finds the conversation
	// too long. SummarizeAfter does that too, and also once it has that many tokens.
	Summarize      bool
	SummarizeAfter int
}

// Result is what a node got. T is string for text, or a struct for JSON.
type Result[T any] struct {
	Answer T      `json:"answer"`
	Model  string `json:"model"` // that gave the answer, as its provider names it
	Turns  int    `json:"turns"` // the model's complete replies
	// Tokens counts every call that was billed: in tries that failed, and in sub-agents too.
	Tokens Tokens `json:"tokens"`

	messages string // JSON
}

// Messages returns the whole conversation: the request's, and what the node has added to it. It is
// a method so that a state which keeps a whole Result does not keep every prompt and file too.
func (r Result[T]) Messages() (all []Message) {
	_ = json.Unmarshal([]byte(r.messages), &all) // they were made from Messages
	return all
}

// Tokens are a model's, as its provider counts them.
type Tokens progress.Tokens

// Call adds a node that calls a model once. store puts the result into the state.
// [pipeline.Retry] applies to each provider, and [pipeline.Timeout] defaults to 5 minutes.
func Call[S, T any](g *pipeline.Graph[S], name string, request Request[S], store func(*S, Result[T]), options ...pipeline.NodeOption) *pipeline.Node[S] {
	return g.Node(name, nil, typed.With(options, func(d *typed.Draft) error {
		d.Node.Kind = "model"
		return install(d.Node, request, agent.Spec{}, store)
	})...)
}

// Agent adds a node that calls a model, runs the tools that it asks for, and
// repeats until the model answers. Each model call and each tool call is stored
// as it ends, so none is repeated after a crash, a retry or a replay.
//
// [pipeline.Retry] and [pipeline.Timeout] apply to each of those calls, not to the whole loop.
func Agent[S, T any](g *pipeline.Graph[S], name string, request Request[S], loop Loop[S], store func(*S, Result[T]), options ...pipeline.NodeOption) *pipeline.Node[S] {
	return g.Node(name, nil, typed.With(options, func(d *typed.Draft) error {
		d.Node.Kind = "agent"
		spec, err := loop.spec(d.Owner)
		if err != nil {
			return err
		}
		return install(d.Node, request, spec, store)
	})...)
}

func (l Loop[S]) spec(owner *typed.Definition) (agent.Spec, error) {
	spec := agent.Spec{Turns: l.Turns, Tokens: l.Tokens, Summarize: l.Summarize || l.SummarizeAfter > 0, SummarizeAfter: l.SummarizeAfter}
	switch {
	case len(l.Tools) == 0:
		return spec, errors.New("an agent needs tools; use Call for a lone call")
	case min(l.Turns, l.Tokens, l.SummarizeAfter) < 0:
		return spec, errors.New("the Turns, Tokens and SummarizeAfter of a Loop cannot be negative")
	}
	for _, tool := range l.Tools {
		built, err := tool.build(owner)
		if err != nil {
			return spec, fmt.Errorf("tool %q: %w", tool.name, err)
		}
		spec.Tools = append(spec.Tools, built...)
	}
	return spec, nil
}

func install[S, T any](node *graph.Node, r Request[S], spec agent.Spec, store func(*S, Result[T])) (err error) {
	switch {
	case r.Prompt == nil && r.Messages == nil && r.Files == nil, store == nil:
		return errors.New("it needs a Prompt or Messages, and a function that stores the result")
	case r.StreamOnce && !r.Stream:
		return errors.New("StreamOnce needs Stream")
	case node.Uses != "" && r.Provider.Uses != "":
		return errors.New("both the node and its Provider have Uses; choose one")
	}
	spec.Stream, spec.StreamOnce = r.Stream, r.StreamOnce
	if spec.Providers, err = connect(r.Provider, r.Fallback); err != nil {
		return err
	}
	if spec.Answer, err = answerShape[T](r.Schema); err != nil {
		return fmt.Errorf("the answer: %w", err)
	}
	run, err := agent.Install(node, spec)
	node.Run = func(ctx context.Context, t *graph.Try) ([]graph.Write, error) {
		return typed.Edit(t, func(state *S) error {
			in, err := r.input(*state)
			if err != nil {
				return err
			}
			data, err := run(ctx, t, in)
			if err != nil {
				return err
			}
			result, err := typed.DecodeValue[Result[T]]("the model's result", data)
			if result.messages = gjson.GetBytes(data, "messages").Raw; err == nil {
				store(state, result)
			}
			return err
		})
	}
	return err
}

func (r Request[S]) input(state S) (in agent.Input, err error) {
	if in.System = r.System; r.Prompt != nil {
		in.Prompt = r.Prompt(state)
	}
	if r.Messages != nil {
		in.Messages, err = typed.Encode("the messages", new(r.Messages(state)))
	}
	if r.Files != nil && err == nil {
		in.Files, err = typed.Encode("the files", new(r.Files(state)))
	}
	return in, err
}

// Classify gives an error of the OpenAI or the Anthropic SDK its class, for nodes
// that call an SDK themselves. It returns any other error, and nil, as it is.
//
// It tells a rate limit from spent credit ([failure.Quota]), finds overload inside
// a stream, honours the retry headers, and makes a conversation that is too long
// [failure.Wedged]. Turn the SDK's own retries off, with option.WithMaxRetries(0).
func Classify(err error) error { return llm.Classify(err) }
