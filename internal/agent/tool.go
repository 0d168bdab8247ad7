package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/agent/mcp"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Tool is something that the model may call.
type Tool struct {
	// Node has the tool's name, old names, policy, time limit and dependency, and
	// the subgraph that it calls, if it does.
	Node        *graph.Node
	Description string
	Args        *Shape
	// ReadOnly lets its calls run beside each other, and beside those of other such tools.
	ReadOnly bool
	// Run is one try of one call, whose arguments fit Args. Its result is JSON.
	Run func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error)

	// listed is set if an MCP server has the tool's description and arguments.
	listed func(context.Context, *graph.Try) (mcp.Tool, error)
}

// NoArgs is the Args of a tool that takes nothing.
func NoArgs() *Shape { return ownShape(`{"type":"object","properties":{}}`) }

// QuestionArgs is the Args of a tool that puts the model's question to a person.
func QuestionArgs() *Shape {
	return ownShape(`{"type":"object","properties":{"question":{"type":"string","minLength":1}},"required":["question"]}`)
}

func ownShape(text string) *Shape {
	shape, err := NewShape([]byte(text))
	if err != nil {
		panic(err)
	}
	return shape
}

// CheckToolName refuses a name that a provider or the inner graph could not take.
func CheckToolName(name string) error {
	switch {
	case !names.Valid(name) || len(name) > 64:
		return errors.New("a tool's name is 1 to 64 of A-Z a-z 0-9 _ -")
	case name == modelNode || name == "end":
		return fmt.Errorf("the name %q is reserved", name)
	}
	return nil
}

func (l *loop) checkTool(tool Tool) error {
	switch {
	case l.tool(tool.Node.Name).Node != tool.Node:
		return errors.New("another tool has the same name; an MCP server's can have a prefix")
	case blank(tool.Description) && tool.listed == nil:
		return errors.New("it needs a description, which is all that the model knows of it")
	case tool.Node.Join:
		return errors.New("a tool cannot be a join")
	}
	return CheckToolName(tool.Node.Name)
}

// tool finds a tool by its name or an old one. It returns nil if there is none.
func (l *loop) tool(name string) *Tool {
	for i, tool := range l.Tools {
		if tool.Node.Name == name || slices.Contains(tool.Node.Was, name) {
			return &l.Tools[i]
		}
	}
	return nil
}

// offerTools adds the tools to a request, and returns those that only read.
func (l *loop) offerTools(ctx context.Context, t *graph.Try, r *llm.Request) (reads map[*Tool]bool, _ error) {
	// A server that hangs must fail in its own name. The try's own timeout would count against the model's provider.
	ctx, cancel := context.WithTimeout(ctx, l.timeout/2)
	defer cancel()
	reads = map[*Tool]bool{}
	for i := range l.Tools {
		tool := &l.Tools[i]
		offered := llm.Tool{Name: tool.Node.Name, Description: tool.Description, Args: tool.Args.text}
		if reads[tool] = tool.ReadOnly; tool.listed != nil {
			listed, err := tool.listed(ctx, t)
			if err != nil {
				return nil, err
			}
			offered.Description, offered.Args, reads[tool] = listed.Description, listed.Args, tool.ReadOnly || listed.ReadOnly
		}
		r.Tools = append(r.Tools, offered)
	}
	return reads, nil
}

// refusal returns why a call cannot be made, or nil.
func (l *loop) refusal(call llm.ToolCall) error {
	tool := l.tool(call.Name)
	if tool == nil {
		return fmt.Errorf("there is no tool %q", call.Name)
	}
	_, err := tool.arguments(call)
	return err
}

// refuseCalls answers the calls that are due and cannot be made, up to the first that can.
func (l *loop) refuseCalls(c *conversation) {
	for due := c.due(); len(due) > 0; due = c.due() {
		err := l.refusal(due[0])
		if err == nil {
			return
		}
		c.Messages = append(c.Messages, resultOf(due[0], err.Error(), true))
	}
}

func (t *Tool) arguments(call llm.ToolCall) (json.RawMessage, error) {
	args, err := jsonx.Object([]byte(cmp.Or(strings.TrimSpace(call.Args), "{}")))
	if err != nil {
		return nil, fmt.Errorf("the arguments are %w", err)
	}
	if err := t.Args.compiled.Validate(args); err != nil {
		return nil, fmt.Errorf("the arguments do not fit the schema: %w", err)
	}
	return args, nil
}
