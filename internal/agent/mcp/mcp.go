// Package mcp lists and calls the tools of a Model Context Protocol server, through the official SDK, over
// streamable HTTP. Each error says whether its call may have happened, since the protocol has no idempotency keys.
package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	// mostTools bounds a listing whose pages never end.
	mostTools = 10_000
	// goodbyeTime is how long the end of a session may hold its job up.
	goodbyeTime = time.Second
)

// Send makes one request with some headers, and returns JSON. Its error is a *failure.Error. Neither holds a header's secret.
type Send = func(ctx context.Context, header http.Header) (json.RawMessage, error)

// Tool is one that a server lists.
type Tool struct {
	Description string          `json:"description"`
	Args        json.RawMessage `json:"args"` // a JSON Schema
	ReadOnly    bool            `json:"read_only"`
}

// Session begins with its first request, and again if the server has lost it. It is safe for concurrent use.
type Session struct {
	url    string
	limit  int                         // of a reply, in bytes
	header atomic.Pointer[http.Header] // the latest request's

	mu   sync.Mutex
	open *sdk.ClientSession
}

// NewSession sends nothing yet.
func NewSession(url string, limit int) *Session { return &Session{url: url, limit: limit} }

// List is the Send that gives a Tool for each name.
func (s *Session) List(ctx context.Context, header http.Header) (json.RawMessage, error) {
	return s.do(ctx, header, func(ctx context.Context, open *sdk.ClientSession) (json.RawMessage, error) {
		tools, params := map[string]Tool{}, &sdk.ListToolsParams{}
		for seen := 0; ; seen++ {
			page, err := open.ListTools(ctx, params)
			if err != nil {
				return nil, err
			}
			for _, t := range page.Tools {
				tools[t.Name] = Tool{Description: t.Description, Args: arguments(t.InputSchema), ReadOnly: t.Annotations != nil && t.Annotations.ReadOnlyHint}
			}
			if params = (&sdk.ListToolsParams{Cursor: page.NextCursor}); page.NextCursor == "" {
				return jsonx.Must(tools), nil
			} else if seen += len(page.Tools); seen > mostTools {
				return nil, failure.New(failure.Invalid, fmt.Sprintf("it lists more than %d tools", mostTools))
			}
		}
	})
}

// arguments gives a schema the two members without which providers refuse it.
func arguments(schema any) json.RawMessage {
	whole := map[string]any{"type": "object", "properties": map[string]any{}}
	stated, _ := schema.(map[string]any)
	for keyword, value := range stated {
		if value != nil {
			whole[keyword] = value
		}
	}
	return jsonx.Must(whole)
}

// Call returns the Send that calls a tool, and gives its result as text. A result that is an error is a refusal.
func (s *Session) Call(name string, args json.RawMessage) Send {
	return func(ctx context.Context, header http.Header) (json.RawMessage, error) {
		return s.do(ctx, header, func(ctx context.Context, open *sdk.ClientSession) (json.RawMessage, error) {
			switch result, err := open.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: args}); {
			case err != nil:
				return nil, err
			case result.NeedsInput():
				return nil, failure.New(failure.Invalid, "the tool asks for more input, which an agent cannot give")
			case result.IsError:
				return nil, &failure.Error{Class: failure.Invalid, Message: "the tool reported an error", Err: errors.New(text(result))}
			default:
				return jsonx.Must(text(result)), nil
			}
		})
	}
}

// text says what it leaves out, so that the model does not take a picture for an empty result.
func text(result *sdk.CallToolResult) string {
	var parts []string
	leftOut := func(kind string, data []byte) string {
		return fmt.Sprintf("[%d bytes of %s, which cannot be shown]", len(data), kind)
	}
	for _, content := range result.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, c.Text)
		case *sdk.ImageContent:
			parts = append(parts, leftOut(c.MIMEType, c.Data))
		case *sdk.AudioContent:
			parts = append(parts, leftOut(c.MIMEType, c.Data))
		case *sdk.EmbeddedResource:
			if c.Resource != nil && c.Resource.Blob != nil {
				parts = append(parts, c.Resource.URI+" "+leftOut(c.Resource.MIMEType, c.Resource.Blob))
			} else if c.Resource != nil {
				parts = append(parts, c.Resource.URI+"\n"+c.Resource.Text)
			}
		default:
			parts = append(parts, string(jsonx.Must(c)))
		}
	}
	// A server should repeat the structured result as text, and not all do.
	structured := string(jsonx.Must(result.StructuredContent))
	if result.StructuredContent != nil && !slices.ContainsFunc(parts, func(part string) bool { return jsonx.Same(part, structured) }) {
		parts = append(parts, structured)
	}
	return strings.Join(parts, "\n")
}

func (s *Session) do(ctx context.Context, header http.Header, request func(context.Context, *sdk.ClientSession) (json.RawMessage, error)) (json.RawMessage, error) {
	s.header.Store(&header)
	for renewed := false; ; renewed = true {
		open, err := s.begin(ctx)
		if err != nil {
			return nil, s.redacted(err, header)
		}
		watched, w := watch(ctx)
		result, err := request(watched, open)
		if err == nil {
			// Here only a header's name counts. A customer's id may look as random as a key, and the model needs it whole.
			return redactStrings(result, s.secrets(header, func(name, _ string) bool { return redact.NamesSecret(name) })), nil
		}
		e, sessionLost := w.judge(ctx, err, open.ID() != "")
		if sessionLost {
			s.forget(open)
		}
		if !sessionLost || renewed {
			return nil, s.redacted(e, header)
		}
	}
}

func (s *Session) begin(ctx context.Context) (*sdk.ClientSession, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		return s.open, nil
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "cairn", Version: "2"}, &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{}, MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true}, // which would call again by itself
	})
	watched, w := watch(ctx)
	open, err := client.Connect(watched, &sdk.StreamableClientTransport{
		Endpoint: s.url, HTTPClient: &http.Client{Transport: transport{s, egress.Of(ctx)}}, DisableStandaloneSSE: true, MaxEventSize: s.limit,
	}, nil)
	if err != nil {
		e, _ := w.judge(ctx, err, false)
		e.Outcome = failure.DidNotHappen
		return nil, e
	}
	s.open = open
	return open, nil
}

func (s *Session) forget(lost *sdk.ClientSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == lost {
		s.open = nil
		go lost.Close() //nolint:errcheck // it is lost already
	}
}

// End tells the server that the session is over. One that is not told ends it in its own time.
func (s *Session) End() {
	told := make(chan struct{})
	go func() {
		defer close(told)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open != nil {
			_ = s.open.Close()
		}
	}()
	select {
	case <-told:
	case <-time.After(goodbyeTime):
	}
}

func (s *Session) redacted(err error, header http.Header) error {
	secrets := s.secrets(header, redact.IsSecret)
	secrets.Add(s.url, "[url]") // only in errors: a result may have links that begin with it
	return graph.Redacted(err, secrets.Replace)
}

func (s *Session) secrets(header http.Header, isSecret func(name, value string) bool) *redact.Secrets {
	var secrets redact.Secrets
	if u, err := url.Parse(s.url); err == nil { // some servers have a key in theirs
		password, _ := u.User.Password()
		parts := u.Query()
		parts[""], parts["password"] = strings.Split(u.Path, "/"), append(parts["password"], password)
		for name, values := range parts {
			for _, value := range values {
				if redact.IsSecret(name, value) {
					secrets.Add(value, "[key]")
				}
			}
		}
	}
	for name := range header {
		if value := header.Get(name); isSecret(name, value) {
			secrets.Add(value, "[key]")
			secrets.Add(strings.TrimPrefix(value, "Bearer "), "[key]")
		}
	}
	return &secrets
}

func redactStrings(result json.RawMessage, secrets *redact.Secrets) json.RawMessage {
	return jsonx.ReplaceScalars(result, func(v gjson.Result, _ bool) string {
		if text := secrets.Replace(v.Str); text != v.Str {
			return string(jsonx.Must(text))
		}
		return v.Raw
	})
}
