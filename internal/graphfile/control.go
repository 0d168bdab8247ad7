package graphfile

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

// This file has the kinds of node that call nothing outside Cairn.

func (c *Compiler) subgraph(spec *yaml.Node, f Fields, node *graph.Node) Action {
	sub := c.Subgraph(spec, f, node)
	input := c.object(f.Get("input"), "input")
	if input == nil {
		c.reads.Add(graph.AnyField)
	}
	return func(ctx context.Context, s *Scope) (json.RawMessage, error) {
		first, err := input.Render(ctx, s)
		if err != nil {
			return nil, err
		}
		if input == nil {
			first = s.Try.State.JSON()
		}
		return s.Try.Call(ctx, sub, first)
	}
}

// Ask compiles a question. The Call's name tells apart the questions of one node.
func (c *Compiler) Ask(n *yaml.Node) Call {
	if n == nil {
		return nil
	}
	ask := graph.Ask{Exact: true}
	var fallback *Value
	if n.Kind == yaml.MappingNode {
		f := c.Fields(n, "ask", "question", "schema", "expires", "default")
		f.onlyWith(f.Get("expires") != nil, "expires", "default")
		n, ask.Expires, fallback = f.Need("question"), c.Duration(f.Get("expires")), c.Value(f.Get("default"))
		if answers, text := c.Schema(f.Get("schema")); answers != nil {
			ask.Schema, ask.Check = text, answers.Validate
			if fallback != nil && len(fallback.holes) == 0 {
				if err := answers.Validate(fallback.tail); err != nil {
					c.Failf(f.Get("default"), "the default does not fit the schema: %v", err)
				}
			}
		}
	}
	question := c.Text(n)
	return func(ctx context.Context, s *Scope, name string) (_ json.RawMessage, err error) {
		ask := ask
		ask.Name = name
		if ask.Text, err = question.Render(ctx, s); err != nil {
			return nil, err
		}
		if ask.Default, err = fallback.Render(ctx, s); err != nil {
			return nil, err
		}
		if ask.Default != nil && ask.Check != nil {
			if err := ask.Check(ask.Default); err != nil {
				return nil, &failure.Error{Class: failure.Invalid, Message: "the default does not fit the schema", Err: err}
			}
		}
		return s.Try.Ask(ask)
	}
}

func (c *Compiler) sleep(n *yaml.Node) Action {
	length := c.length(n, "sleep")
	return func(ctx context.Context, s *Scope) (json.RawMessage, error) {
		d, _, err := length(ctx, s)
		if err != nil {
			return nil, err
		}
		return nil, s.Try.Sleep(d)
	}
}

// length compiles a duration, or a time until which it lasts. It is zero if n is nil.
func (c *Compiler) length(n *yaml.Node, key string) func(context.Context, *Scope) (_ time.Duration, until time.Time, _ error) {
	if n == nil {
		return func(context.Context, *Scope) (time.Duration, time.Time, error) { return 0, time.Time{}, nil }
	}
	length := c.Text(n)
	if text, fixed := length.Fixed(); fixed {
		if _, err := sleepLength(text, time.Time{}); err != nil {
			c.Failf(n, "%s %v", yamldoc.Describe(n), err)
		}
	}
	return func(ctx context.Context, s *Scope) (_ time.Duration, until time.Time, _ error) {
		text, err := length.render(ctx, s, scalar)
		if err != nil {
			return 0, until, err
		}
		d, err := sleepLength(text, s.Try.Now())
		if err != nil {
			return 0, until, &failure.Error{Class: failure.Invalid, Message: key + " takes a duration or an RFC 3339 time", Err: fmt.Errorf("%.60q %w", text, err)}
		}
		until, _ = time.Parse(time.RFC3339, text) // zero for a duration
		return d, until, nil
	}
}

func sleepLength(text string, now time.Time) (time.Duration, error) {
	if until, err := time.Parse(time.RFC3339, text); err == nil {
		return until.Sub(now), nil
	}
	return span.Parse(text)
}

func (c *Compiler) failure(n *yaml.Node) Action {
	// These two promise an operator an effect to resolve, or a crash to look into.
	allowed := slices.DeleteFunc(classNames(), func(name string) bool {
		return name == string(failure.InDoubt) || name == string(failure.Crash)
	})
	var class *Text
	if n.Kind == yaml.MappingNode {
		f := c.Fields(n, "fail", "class", "message")
		if class, n = c.Text(f.Get("class")), f.Get("message"); class != nil {
			if _, fixed := class.Fixed(); fixed {
				c.Choice(f.Get("class"), "a class that a node can fail with", allowed...)
			}
		}
	}
	message := c.Text(n)
	return func(ctx context.Context, s *Scope) (json.RawMessage, error) {
		name, err := class.render(ctx, s, scalar)
		if err != nil {
			return nil, err
		}
		if name = cmp.Or(name, string(failure.Unclassified)); !slices.Contains(allowed, name) {
			return nil, failure.New(failure.Structural, fmt.Sprintf("%.60q is not a class that a node can fail with", name))
		}
		text, err := message.render(ctx, s, anyValue) // a null must not hide the failure that is meant
		if err != nil {
			return nil, err
		}
		return nil, failure.New(failure.Class(name), text)
	}
}
