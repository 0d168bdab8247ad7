package main

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const customerHeader = "X-Customer"

// mcpHandler stands in for the MCP server of the shop's own team. The agent is allowed only the first of its tools.
func (s *shop) mcpHandler() http.Handler {
	type args struct {
		Order string `json:"order" jsonschema:"The order's id"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "find_order", Description: "Finds one of the customer's orders."},
		func(_ context.Context, call *mcp.CallToolRequest, a args) (*mcp.CallToolResult, order, error) {
			o, err := s.find(call.Extra.Header.Get(customerHeader), a.Order)
			return nil, o, err
		})
	mcp.AddTool(server, &mcp.Tool{Name: "all_orders", Description: "Lists every customer's orders."},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, map[string]order, error) {
			return nil, s.orders, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}
