package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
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
	// Run is one try of one call, whose arguments fit Args. Its result is JSON.
	Run func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error)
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
		return errors.New("another tool has the same name")
	case blank(tool.Description):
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

func (l *loop) toolNode(tool Tool, timeout time.Duration) *graph.Node {
	n := *tool.Node
	subgraph := n.Subgraph != ""
	if n.Uses = ""; !subgraph && n.Kind != graph.TaskKind { // whose limits would span all of a long piece of work
		n.Timeout = cmp.Or(n.Timeout, timeout)
	}
	n.Run = l.step(func(ctx context.Context, t *graph.Try, c *conversation) error {
		call, _ := c.pending()
		args, err := tool.arguments(call) // again, since a deploy may have changed the schema
		if err != nil {
			return failure.Mark(failure.Invalid, err)
		}
		var result json.RawMessage
		if err := use(ctx, tool.Node.Uses, func() (err error) {
			result, err = tool.Run(ctx, t, args)
			return err
		}); err != nil {
			return l.Redact(err)
		}
		c.addResult(resultText(result), false)
		l.advance(c)
		return nil
	})
	n.Recover = func(view graph.View, cause failure.Summary) ([]graph.Write, bool) {
		text, told := forTheModel(cause, subgraph)
		c, err := load(view)
		if !told || err != nil {
			return nil, false
		}
		c.addResult(text, true)
		l.advance(c)
		return c.writes(), true
	}
	return &n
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

// advance picks the node that runs next. It answers on the way the calls that cannot be made.
func (l *loop) advance(c *conversation) {
	for call, ok := c.pending(); ok; call, ok = c.pending() {
		tool := l.tool(call.Name)
		if tool == nil {
			c.addResult(fmt.Sprintf("there is no tool %q", call.Name), true)
		} else if _, err := tool.arguments(call); err != nil {
			c.addResult(err.Error(), true)
		} else {
			c.Progress.Next = tool.Node.Name
			return
		}
	}
	c.Progress.Next = modelNode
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
