// Package llm makes one call to a language model, through the OpenAI or the
// Anthropic SDK. A conversation has one form here, so either can continue it.
package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
)

// The wire formats.
const (
	OpenAI    = "openai"
	Anthropic = "anthropic"
)

// Config names a model and the way to it. The environment adds nothing, so a
// key goes only to the URL that it was given with.
type Config struct {
	API, Model string
	URL, Key   string
	Headers    map[string]string
	MaxTokens  int
	// Params are more fields for the request's body, by dotted path.
	Params map[string]json.RawMessage
}

// Request is one call.
type Request struct {
	System   string
	Messages []Message
	Tools    []Tool
	// Schema, if set, asks for an answer that is such a JSON object.
	Schema json.RawMessage
	// OnText, if set, makes the call a stream, and gets each piece of its text.
	OnText func(string)
	// Limit bounds the reply, in bytes.
	Limit int
}

// Tool is what the model is told about a tool.
type Tool struct {
	Name, Description string
	Args              json.RawMessage // a JSON Schema
}

// Role says whose a message is.
type Role string

// The roles.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// Message is one entry of a conversation. This is a stored format: add to it, never change it.
type Message struct {
	Role  Role       `json:"role"`
	Text  string     `json:"text,omitempty"`
	Calls []ToolCall `json:"calls,omitempty"`

	CallID string `json:"call_id,omitempty"` // the call that a result answers
	Failed bool   `json:"failed,omitempty"`  // the result is an error

	// Blocks is the content as Anthropic sent it. It is kept when it holds signed
	// thinking, which must come back unchanged with the tools' results.
	Blocks []json.RawMessage `json:"blocks,omitempty"`
}

// ToolCall is a model's wish to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Args string `json:"args"` // as the model wrote them, which may not be JSON
}

// object returns the arguments in a form that every provider takes back.
func (c ToolCall) object() json.RawMessage {
	args, err := jsonx.Object([]byte(c.Args))
	if err != nil {
		return json.RawMessage("{}")
	}
	return args
}

// Reply is a model's complete reply.
type Reply struct {
	Message
	Model string // as the provider names it
	// InputTokens includes those read from or written to a cache.
	InputTokens, OutputTokens int
}

// Client calls one model. It never retries, and is safe for concurrent use.
type Client struct {
	send    func(context.Context, Request) (Reply, error)
	secrets *redact.Secrets
}

// New checks the config. Its errors quote neither the URL nor the key.
func New(c Config) (*Client, error) {
	c.Key = strings.TrimSpace(c.Key) // a mounted secret often ends with a newline
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.API == Anthropic {
		return &Client{newAnthropic(c).send, c.secrets()}, nil
	}
	return &Client{newOpenAI(c).send, c.secrets()}, nil
}

func (c Config) check() error {
	switch {
	case c.API != OpenAI && c.API != Anthropic:
		return fmt.Errorf("the API must be %s or %s", OpenAI, Anthropic)
	case c.Model == "":
		return errors.New("the model has no name")
	case c.URL == "" && c.Key == "":
		return errors.New("the key is empty; only a server with a URL of its own can do without one")
	case !httpguts.ValidHeaderFieldValue(c.Key):
		return errors.New("the key holds a control character")
	case c.MaxTokens < 0:
		return errors.New("max tokens cannot be negative")
	}
	for name, value := range c.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("header %q has a character that HTTP does not allow", name)
		}
	}
	for path := range c.Params {
		if field, _, _ := strings.Cut(path, "."); slices.Contains([]string{"", "model", "messages", "stream", "tools", "n"}, field) {
			return fmt.Errorf("params cannot set %q, which is Cairn's to set", path)
		}
	}
	return c.checkURL()
}

func (c Config) checkURL() error {
	if c.URL == "" {
		return nil
	}
	u, err := url.Parse(c.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the URL must start with http:// or https:// and a host")
	}
	if u.User != nil || u.RawQuery != "" {
		return errors.New("the URL can have neither a user nor a query; put credentials in the key or a header")
	}
	// Longest first, to name all that is too much.
	added := map[string][]string{OpenAI: {"/chat/completions"}, Anthropic: {"/v1/messages", "/v1"}}[c.API]
	for _, suffix := range added {
		if strings.HasSuffix(strings.TrimRight(u.Path, "/"), suffix) {
			return fmt.Errorf("leave %s off the URL; each call adds it", suffix)
		}
	}
	return nil
}

// paramsFor lists the paths of the params that suit a request, in a fixed order.
// Providers refuse a word about tools in a request that has none, such as a summary's.
func (c Config) paramsFor(r Request) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Params)), func(path string) bool {
		return len(r.Tools) == 0 && (strings.HasPrefix(path, "tool_choice") || path == "parallel_tool_calls")
	})
}

func (c Config) secrets() *redact.Secrets {
	const label = "[key]"
	var s redact.Secrets
	s.Add(c.Key, label)
	for name, value := range c.Headers {
		if !redact.NamesSetting(name) {
			s.Add(value, label)
			s.Add(strings.TrimPrefix(value, "Bearer "), label)
		}
	}
	return &s
}

// Send makes one call. Its error is a *failure.Error that holds no key.
func (c *Client) Send(ctx context.Context, r Request) (Reply, error) {
	reply, err := c.send(ctx, r)
	if err == nil {
		reply.Role = Assistant
		return reply, nil
	}
	return Reply{}, c.clean(Classify(err))
}

// clean keeps only an error's class and its text without keys. An SDK's error
// holds the request, headers and all.
func (c *Client) clean(err error) error {
	clean := failure.Classify(err)
	if own, ok := errors.AsType[*failure.Error](err); ok {
		clean.Err = own.Err
	} else if clean.Class == failure.Unclassified { // the SDK could not decode what came
		clean.Class, clean.Message = failure.Transient, "the model's reply cannot be read"
	}
	if clean.Err != nil {
		clean.Err = errors.New(c.secrets.Replace(clean.Err.Error()))
	}
	return &clean
}

// The ways in which a reply that arrived can be of no use.
var (
	errBrokenOff = failure.New(failure.Transient, "the model's reply broke off")
	errMaxTokens = failure.New(failure.Invalid, "the model's reply was cut off at its limit of tokens; raise max_tokens")
)

func refusal(reason string) error {
	return &failure.Error{Class: failure.Invalid, Message: "the model refused to answer", Err: errors.New(reason)}
}
