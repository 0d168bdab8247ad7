package modelfile

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/agent/mcp"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/jsonx"
)

// modelStandIn makes a model's calls through a test's stand-in.
func modelStandIn(standIn graphfile.StandIn, model string) func(context.Context, llm.Request) (llm.Reply, error) {
	return func(ctx context.Context, r llm.Request) (said llm.Reply, _ error) {
		var prompt string
		for _, m := range r.Messages {
			prompt = m.Text
		}
		got, err := standIn(ctx, graphfile.Sent{Kind: graphfile.SentModel, Parts: map[string]any{"model": model, "system": r.System, "prompt": prompt}})
		if err != nil {
			return said, err
		} else if !reply.Succeeded(got.Status) {
			return said, llm.Refusal(got.Status, got.Header, string(got.Body))
		}
		var stated graphfile.ModelReply
		err = json.Unmarshal(got.Body, &stated)
		said.Text = stated.Text
		for i, call := range stated.ToolCalls {
			said.Calls = append(said.Calls, llm.ToolCall{ID: fmt.Sprintf("call-%d-%d", len(r.Messages), i), Name: call.Name, Args: string(call.Args)})
		}
		return said, err
	}
}

// listStandIn lists the tools that the graph allows, each for any arguments.
func listStandIn(allow []string) mcp.Send {
	return func(context.Context, http.Header) (json.RawMessage, error) {
		tools := map[string]mcp.Tool{}
		for _, name := range allow {
			tools[name] = mcp.Tool{Description: name, Args: json.RawMessage(`{"type":"object","properties":{}}`)}
		}
		return jsonx.Must(tools), nil
	}
}

// callStandIn gives its result as text, as a server's is given.
func callStandIn(standIn graphfile.StandIn, args json.RawMessage) mcp.Send {
	return func(ctx context.Context, header http.Header) (json.RawMessage, error) {
		got, err := standIn(ctx, graphfile.Sent{Kind: graphfile.SentMCP, Parts: map[string]any{"args": args, "headers": reply.Reply{Header: header}.Headers()}})
		return jsonx.Must(gjson.ParseBytes(got.Body).String()), err
	}
}
