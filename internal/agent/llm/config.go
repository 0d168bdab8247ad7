package llm

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/base/redact"
)

// The wire formats.
const (
	OpenAI          = "openai"
	OpenAIResponses = "openai-responses"
	Anthropic       = "anthropic"
)

// APIs lists the wire formats.
func APIs() []string { return []string{OpenAI, OpenAIResponses, Anthropic} }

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

func (c Config) check() error {
	switch {
	case !slices.Contains(APIs(), c.API):
		return fmt.Errorf("the API must be one of %s", strings.Join(APIs(), ", "))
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
	own := []string{"", "model", "messages", "stream", "tools", "n"}
	if c.API == OpenAIResponses {
		own = append(own, "input", "instructions", "previous_response_id", "conversation", "background")
	}
	for path := range c.Params {
		if field, _, _ := strings.Cut(path, "."); slices.Contains(own, field) {
			return fmt.Errorf("params cannot set %q, which is Cairn's to set", path)
		}
	}
	return c.checkURL()
}

func (c Config) checkURL() error {
	if c.URL == "" {
		return nil
	}
	u, err := httpurl.Parse(c.URL)
	if err != nil {
		return errors.New("the URL must start with http:// or https:// and a host")
	}
	if u.User != nil || u.RawQuery != "" && (c.API == Anthropic || len(u.Query()) != 1 || c.apiVersion() == "") {
		return errors.New("the URL can have neither a user nor a query, other than Azure's api-version; put credentials in the key or a header")
	}
	// Longest first, to name all that is too much.
	added := map[string][]string{OpenAI: {"/chat/completions"}, OpenAIResponses: {"/responses"}, Anthropic: {"/v1/messages", "/v1"}}[c.API]
	for _, suffix := range added {
		if strings.HasSuffix(strings.TrimRight(u.Path, "/"), suffix) {
			return fmt.Errorf("leave %s off the URL; each call adds it", suffix)
		}
	}
	return nil
}

// base is the URL without its query.
func (c Config) base() string {
	base, _, _ := strings.Cut(c.URL, "?")
	return base
}

func (c Config) apiVersion() string {
	query, _ := url.ParseQuery(strings.TrimPrefix(c.URL, c.base()+"?")) // checkURL refuses what has none
	return query.Get("api-version")
}

// paramsFor lists the paths of the params that suit a request, in a fixed order.
// Providers refuse a word about tools in a request that has none, such as a summary's.
func (c Config) paramsFor(r Request) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Params)), func(path string) bool {
		return len(r.Tools) == 0 && (strings.HasPrefix(path, "tool_choice") || path == "parallel_tool_calls") || r.noThinking && strings.HasPrefix(path, "thinking")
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

// Origin stands for a provider in what is stored. It has digests, since a URL and a model's name may come from the environment.
type Origin struct {
	API   string `json:"api"`
	URL   string `json:"url"`
	Model string `json:"model"`
}

func (c Config) origin() Origin {
	digest := func(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }
	return Origin{c.API, digest(strings.TrimRight(c.base(), "/")), digest(c.Model)}
}

// owns reports whether what came from an origin is o's own. A deploy may have given o another
// model since, so that need not match, unless the origin is exactly that of one of the node's other providers.
func (o Origin) owns(from Origin, others []Origin) bool {
	return from == o || from.API == o.API && from.URL == o.URL && !slices.Contains(others, from)
}
