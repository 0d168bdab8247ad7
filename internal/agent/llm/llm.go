// Package llm makes one call to a language model, through the OpenAI or the
// Anthropic SDK. A conversation has one form here, so any provider can continue it.
package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/progress"
)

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
	// Origins has those of all the providers that share the conversation.
	Origins []Origin

	noThinking bool // see mend
}

// Tool is what the model is told about a tool.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Args        json.RawMessage `json:"parameters"` // a JSON Schema
}

// Reply is a model's reply. With an error, it has only what is known of the bill.
type Reply struct {
	Message
	// Misfit says that the provider stopped the answer, since it could not hold it to the schema.
	Misfit bool

	Model  string // as the provider names it
	Tokens progress.Tokens
	// Reported says that Tokens is the provider's whole count, and Billed that the call was paid for, or may have been.
	Reported, Billed bool
}

// Client calls one model. It never retries, and is safe for concurrent use.
type Client struct {
	Model  string
	Origin Origin

	send    func(context.Context, Request) (Reply, error)
	secrets *redact.Secrets
}

// New checks the config. Its errors quote neither the URL nor the key.
func New(c Config) (*Client, error) {
	c.Key = strings.TrimSpace(c.Key) // a mounted secret often ends with a newline
	if err := c.check(); err != nil {
		return nil, err
	}
	client := &Client{Model: c.Model, Origin: c.origin(), secrets: c.secrets()}
	switch c.API {
	case Anthropic:
		client.send = newAnthropic(c).send
	case OpenAIResponses:
		client.send = newResponses(c).send
	default:
		client.send = newChat(c).send
	}
	return client, nil
}

// StandIn has send answer in place of the provider. Call it before the client is used.
func (c *Client) StandIn(send func(context.Context, Request) (Reply, error)) { c.send = send }

// Refusal is the error for a provider's reply whose status is no success.
func Refusal(status int, header http.Header, body string) error {
	return ofResponse(status, header, body)
}

// Send makes one call. Its error is a *failure.Error that holds no key.
func (c *Client) Send(ctx context.Context, r Request) (Reply, error) {
	r.Messages = portable(r.Messages, func(from Origin) bool { return c.Origin.owns(from, r.Origins) }, portableID)
	reply, err := c.send(ctx, r)
	if r.mend(c.Origin.API, err) {
		reply, err = c.send(ctx, r)
	}
	reply.Model, reply.Tokens.Total = cmp.Or(reply.Model, c.Model), reply.Tokens.Input+reply.Tokens.Output
	if err == nil && reply.Misfit && r.Schema == nil { // it was about a tool's arguments
		err = errBrokenOff
	}
	if err != nil {
		clean := c.clean(Classify(err))
		refused := clean.Status >= http.StatusMultipleChoices || clean.Outcome == failure.DidNotHappen && !reply.Billed
		return Reply{Model: reply.Model, Tokens: reply.Tokens, Reported: reply.Reported, Billed: !refused}, clean
	}
	if reply.Role, reply.Billed = Assistant, true; reply.Native != nil {
		reply.Native.From = c.Origin
	}
	return reply, nil
}

// clean keeps only an error's class and its text without keys. An SDK's error
// holds the request, headers and all.
func (c *Client) clean(err error) *failure.Error {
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
