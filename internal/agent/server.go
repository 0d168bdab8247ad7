package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/mcp"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// MCP is a server whose tools an agent may call.
type MCP struct {
	URL    string
	Allow  []string
	Prefix string // of the tools' names, for the model
	// Node has each tool's policy, time limit and dependency.
	Node     graph.Node
	ReadOnly bool
	// List and Call give send its headers. Call also puts it under the tool's effect.
	List func(ctx context.Context, t *graph.Try, send mcp.Send) (json.RawMessage, error)
	Call func(ctx context.Context, t *graph.Try, args json.RawMessage, send mcp.Send) (json.RawMessage, error)
}

// cannotList is in the failure of a model's step that is an MCP server's, and which no fallback would mend.
const cannotList = "cannot list an MCP server's tools"

// unfitForName is what MCP allows in a tool's name and providers do not.
var unfitForName = regexp.MustCompile(`[./]`)

// Tools returns one for each name that is allowed.
func (m *MCP) Tools() (tools []Tool, _ error) {
	if len(m.Allow) == 0 {
		return nil, errors.New("allow must name the tools that the agent may call, since a server can add others at any time")
	} else if len(m.Node.Was) > 0 {
		return nil, errors.New("the tools of an MCP server have no earlier names")
	}
	for _, name := range m.Allow {
		node := m.Node
		node.Name = m.Prefix + unfitForName.ReplaceAllString(name, "_")
		if err := CheckToolName(node.Name); err != nil {
			return nil, fmt.Errorf("allow has %.80q: %w", name, err)
		}
		tools = append(tools, Tool{
			Node: &node, Args: NoArgs(), ReadOnly: m.ReadOnly, // the server checks the arguments
			listed: func(ctx context.Context, t *graph.Try) (mcp.Tool, error) { return m.find(ctx, t, name, m.Node.Uses) },
			Run: func(ctx context.Context, t *graph.Try, args json.RawMessage) (json.RawMessage, error) {
				return m.call(ctx, t, name, args)
			},
		})
	}
	return tools, nil
}

// session is one visit's with one server. No other job shares it, since a server may keep a customer's data there.
type session struct {
	*mcp.Session
	mu    sync.Mutex
	tools map[string]mcp.Tool // nil until they are listed
}

func (v *visit) session(m *MCP) *session {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sessions == nil {
		v.sessions = map[*MCP]*session{}
	}
	if v.sessions[m] == nil {
		v.sessions[m] = &session{Session: mcp.NewSession(m.URL, v.try.Limits.StateBytes)}
	}
	return v.sessions[m]
}

func (v *visit) endSessions() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.sessions {
		s.End()
	}
}

// find returns a tool as the server lists it. The first call of a session asks the server, under a dependency.
func (m *MCP) find(ctx context.Context, t *graph.Try, name, dependency string) (mcp.Tool, error) {
	s := visitOf(ctx).session(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tools == nil {
		err := use(ctx, dependency, func() error {
			list, err := m.List(ctx, t, s.List)
			if err != nil {
				return err
			}
			return json.Unmarshal(list, &s.tools)
		})
		if graph.IsInterrupt(err) {
			return mcp.Tool{}, err
		} else if err != nil {
			e := failure.Classify(err)
			if own, ok := errors.AsType[*failure.Error](err); ok {
				e.Err = own.Err
			}
			e.Message = fmt.Sprintf("%s, for %q: %s", cannotList, name, e.Message)
			return mcp.Tool{}, &e
		}
	}
	tool, listed := s.tools[name]
	if !listed {
		has := record.Cut(strings.Join(slices.Sorted(maps.Keys(s.tools)), ", "), record.MessageBytes)
		return tool, &failure.Error{Class: failure.Structural, Message: fmt.Sprintf("the MCP server has no tool %q", name), Err: fmt.Errorf("it has: %s", has)}
	}
	return tool, nil
}

func (m *MCP) call(ctx context.Context, t *graph.Try, name string, args json.RawMessage) (json.RawMessage, error) {
	if !t.Acted { // the session begins before the call is on record, so that a crash in between leaves no doubt
		if _, err := m.find(ctx, t, name, ""); err != nil {
			return nil, err
		}
	}
	if t.Keeps {
		t.Keep("mcp", jsonx.Begin(nil).Text("tool", name).Raw("arguments", args).End())
	}
	return m.Call(ctx, t, args, visitOf(ctx).session(m).Call(name, args))
}
