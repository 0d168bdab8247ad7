package graphfile

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/jsonx"
)

// StandIn answers a call in place of its server, for a test. ctx is that of the try which makes the call.
// A request is rendered, and its reply is judged and read, by the same code as on a worker.
type StandIn func(ctx context.Context, call Sent) (reply.Reply, error)

// Sent is a call as it would have left the process.
type Sent struct {
	Kind SentKind
	// Parts has what a test can check, under the names that it uses: "url", "body".
	Parts map[string]any
}

// SentKind says what a call goes to, and so what its reply's body must be.
type SentKind string

// The kinds of call.
const (
	SentHTTP    SentKind = "an http request"
	SentNATS    SentKind = "a nats request"
	SentPublish SentKind = "a nats message with no reply"
	SentModel   SentKind = "a call to a model"     // the body is a ModelReply
	SentMCP     SentKind = "a call of an MCP tool" // the body is the result
)

// ModelReply is what a [StandIn] has a model say.
type ModelReply struct {
	Text      string
	ToolCalls []ToolCall
}

// ToolCall is a model's wish to run a tool.
type ToolCall struct {
	Name string
	Args json.RawMessage
}

// StandIn returns that of the options. If there is one, a [Kind] must make its calls through it.
func (c *Compiler) StandIn() StandIn { return c.options.StandIn }

type reconcileKey struct{}

// IsReconcile reports whether a [StandIn]'s call asks if an earlier one happened.
func IsReconcile(ctx context.Context) bool { return ctx.Value(reconcileKey{}) != nil }

// RoundTrip implements http.RoundTripper.
func (s StandIn) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	parts := messageParts(r.Header, body)
	parts["method"], parts["url"] = r.Method, r.URL.String()
	got, err := s(r.Context(), Sent{SentHTTP, parts})
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: got.Status, Header: got.Header, ContentLength: int64(len(got.Body)), Body: io.NopCloser(bytes.NewReader(got.Body))}, nil
}

// nats gives a status of 400 or more as a micro service gives an error.
func (s StandIn) nats(ctx context.Context, m *nats.Msg, awaits bool) (*nats.Msg, error) {
	call := Sent{SentPublish, messageParts(canonical(m.Header), m.Data)}
	if call.Parts["subject"] = m.Subject; awaits {
		call.Kind = SentNATS
	}
	got, err := s(ctx, call)
	if err == nil && got.Status >= http.StatusBadRequest {
		got.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(got.Status))
	}
	return &nats.Msg{Header: nats.Header(got.Header), Data: got.Body}, err
}

// messageParts gives a body as JSON where it is that, and else as text.
func messageParts(h http.Header, body []byte) map[string]any {
	parts := map[string]any{"headers": reply.Reply{Header: h}.Headers(), "body": nil}
	declared := h.Get("Content-Type")
	if value, err := jsonx.Compact(body); err == nil && (declared == "" || strings.Contains(declared, "json")) {
		parts["body"] = value
	} else if len(body) > 0 {
		parts["body"] = strings.ToValidUTF8(string(body), "\uFFFD")
	}
	return parts
}
