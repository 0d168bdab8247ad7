package model

import (
	"encoding/json"
	"fmt"

	"github.com/cairn/cairn/internal/agent"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/jsonx"
)

// API is a provider's wire format.
type API string

// The APIs.
const (
	OpenAI          API = llm.OpenAI // Chat Completions, which many other servers speak too
	OpenAIResponses API = llm.OpenAIResponses
	Anthropic       API = llm.Anthropic
)

// Provider is a model and the way to it. Nothing is read from the environment.
type Provider struct {
	API   API
	Model string
	// URL is the API's base, such as http://localhost:8000/v1. The default is the maker's own.
	URL string
	// Key may be empty only with a URL. It is cut out of errors, as are the values of Headers.
	Key     string
	Headers map[string]string

	// MaxTokens bounds one reply. The default is 8,192 for Anthropic, and the server's own for OpenAI.
	MaxTokens int
	// Params are more fields for each request, such as "temperature". A dot in a name reaches into an object.
	Params map[string]any
	// Uses names the dependency whose breaker and limits guard this provider.
	Uses string
}

func connect(first Provider, fallback []Provider) ([]agent.Provider, error) {
	var all []agent.Provider
	for i, p := range append([]Provider{first}, fallback...) {
		client, err := p.client()
		switch {
		case err != nil && i == 0:
			return nil, fmt.Errorf("the provider: %w", err)
		case err != nil:
			return nil, fmt.Errorf("fallback %d: %w", i, err)
		}
		all = append(all, agent.Provider{Client: client, Uses: p.Uses})
	}
	return all, nil
}

func (p Provider) client() (_ *llm.Client, err error) {
	params := make(map[string]json.RawMessage, len(p.Params))
	for name, value := range p.Params {
		if params[name], err = jsonx.Marshal(value); err != nil {
			return nil, fmt.Errorf("param %q: %w", name, err)
		}
	}
	return llm.New(llm.Config{
		API: string(p.API), Model: p.Model, URL: p.URL, Key: p.Key, Headers: p.Headers, MaxTokens: p.MaxTokens, Params: params,
	})
}
