// Package llmtest is a model provider for tests. It speaks OpenAI's Chat
// Completions and Responses, and Anthropic's Messages, on loopback, streams and errors included,
// and refuses a request that breaks the rules in those APIs' references.
//
// It does not use the SDKs, so that a misreading of them cannot cancel out.
package llmtest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Request is a call as the provider understood it.
type Request struct {
	API, Model, System string
	Header             http.Header
	Query              string
	Body               gjson.Result
	Prompt             string // the user's last message
	// Said has the text of each of the user's and the assistant's messages, as "user: Hello".
	Said []string
	// Files has each file's type, if it is given, and its data or URL.
	Files []string
	Tools []string
	// Results has the text of each tool result so far. That of an error starts with "Error: ".
	Results []string
}

// Reply is what the provider answers. With a Status, it is an error with Body.
type Reply struct {
	Text     string
	Calls    []Call
	Thinking string
	// Stop replaces the usual finish_reason or stop_reason.
	Stop string

	Status int
	Header http.Header
	Body   string

	// After its text, a stream sends StreamError as an error event, or just ends if BreakOff is set.
	StreamError string
	BreakOff    bool
	// Hang keeps the request open until the client gives up, after the text of a stream.
	Hang bool
}

func (r *Request) say(role, text string) {
	if r.Said = append(r.Said, role+": "+text); role == "user" {
		r.Prompt = text
	}
}

// addFile takes a URL, which may hold the data.
func (r *Request) addFile(link string) {
	r.Files = append(r.Files, strings.Replace(strings.TrimPrefix(link, "data:"), ";base64,", " ", 1))
}

// Call is a tool call. Its id is made up unless it has one.
type Call struct{ Name, Args, ID string }

// Use is a reply that calls one tool.
func Use(tool, args string) Reply { return Reply{Calls: []Call{{Name: tool, Args: args}}} }

// Steps answers by the count of tool results so far, so a repeated request gets the same reply.
func Steps(replies ...Reply) func(Request) Reply {
	return func(r Request) Reply { return replies[min(len(r.Results), len(replies)-1)] }
}

// The tokens of every reply. Some of the input is reported as cached.
const (
	InputTokens  = 100
	OutputTokens = 10
	CachedTokens = 30
)

// Server is a running provider.
type Server struct {
	*httptest.Server
	script func(Request) Reply

	mu       sync.Mutex
	requests []Request
}

// Start serves the script's replies until Close.
func Start(script func(Request) Reply) *Server {
	s := &Server{script: script}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", s.handler("openai", readOpenAI, writeOpenAI))
	mux.Handle("POST /v1/responses", s.handler("openai-responses", readResponses, writeResponses))
	mux.Handle("POST /v1/messages", s.handler("anthropic", readAnthropic, writeAnthropic))
	s.Server = httptest.NewServer(mux)
	return s
}

// BaseURL is the URL to give a client of the API.
func (s *Server) BaseURL(api string) string {
	if api != "anthropic" {
		return s.URL + "/v1"
	}
	return s.URL
}

// Requests returns the well-formed requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

type object = map[string]any

func (s *Server) handler(api string, read func(*Request) error, write func(response, Request, Reply)) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		body, _ := io.ReadAll(raw.Body) // a short one is refused below
		r := Request{API: api, Header: raw.Header, Query: raw.URL.RawQuery, Body: gjson.ParseBytes(body), Model: gjson.GetBytes(body, "model").Str}
		out := response{w, raw}
		w.Header().Set("Content-Type", "application/json")
		if err := read(&r); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			out.json(object{"type": "error", "error": object{"type": "invalid_request_error", "message": err.Error()}})
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()

		reply := s.script(r)
		reply.Calls = slices.Clone(reply.Calls)
		for i := range reply.Calls {
			if reply.Calls[i].ID == "" {
				reply.Calls[i].ID = fmt.Sprintf("call_%d", len(r.Results)+i)
			}
		}
		maps.Copy(w.Header(), reply.Header)
		switch {
		case reply.Status != 0:
			w.WriteHeader(reply.Status)
			fmt.Fprint(w, reply.Body)
		case reply.Hang && !r.Body.Get("stream").Bool():
			<-raw.Context().Done()
		default:
			write(out, r, reply)
		}
	}
}

type response struct {
	http.ResponseWriter
	request *http.Request
}

func (w response) json(value any) { _ = json.NewEncoder(w).Encode(value) } // the client may be gone

// event sends a server-sent event. data is text, or a value to encode.
func (w response) event(name string, data any) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	if name != "" {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	if _, text := data.(string); !text {
		data, _ = json.Marshal(data)
	}
	fmt.Fprintf(w, "data: %s\n\n", data)
	w.ResponseWriter.(http.Flusher).Flush()
}

// interrupted ends a stream early if the reply says so.
func (w response) interrupted(reply Reply, errorEvent string) bool {
	if reply.StreamError != "" {
		w.event(errorEvent, reply.StreamError)
	}
	if reply.Hang {
		<-w.request.Context().Done()
	}
	return reply.StreamError != "" || reply.BreakOff || reply.Hang
}

// words splits text into the pieces of a stream.
func words(text string) []string {
	return slices.DeleteFunc(strings.SplitAfter(text, " "), func(word string) bool { return word == "" })
}

// validID also takes the form that Kimi gives its ids, and wants back.
var validID = regexp.MustCompile(`^([A-Za-z0-9_-]{1,40}|functions\.\w+:\d)$`)

// calls checks that each tool call has an id of its own and gets one result, before anything else is said.
type calls struct{ seen, open []string }

func (c *calls) add(id string, args gjson.Result) error {
	if !validID.MatchString(id) || slices.Contains(c.seen, id) || !args.IsObject() {
		return fmt.Errorf("tool call %q has a bad or repeated id, or its arguments are no object", id)
	}
	c.seen, c.open = append(c.seen, id), append(c.open, id)
	return nil
}

func (c *calls) answer(id string) error {
	i := slices.Index(c.open, id)
	if i < 0 {
		return fmt.Errorf("the result for %q follows no such call", id)
	}
	c.open = slices.Delete(c.open, i, i+1)
	return nil
}

func (c *calls) answered() error {
	if len(c.open) > 0 {
		return fmt.Errorf("tool calls %q have no result", c.open)
	}
	return nil
}
