package graphtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// The calls that package sim passes on, beside those of package graphfile.
const (
	sentTask    graphfile.SentKind = "a task"
	sentEnqueue graphfile.SentKind = "the enqueuing of a job"
)

// kinds has the keys that a reply to each kind of call may have beside error and message, and a reply to start from.
var kinds = map[graphfile.SentKind]struct {
	keys    []string
	example string
}{
	graphfile.SentHTTP:    {[]string{"status", "headers", "body", "text", "harmless"}, "{status: 200, body: {}}"},
	graphfile.SentNATS:    {[]string{"status", "headers", "body", "text"}, "{body: {}}"},
	graphfile.SentPublish: {nil, "{}"},
	graphfile.SentModel:   {[]string{"answer", "tool_calls", "status", "headers", "body", "text"}, `{answer: "…"}`},
	graphfile.SentMCP:     {[]string{"result"}, `{result: "…"}`},
	sentTask:              {[]string{"result"}, "{result: {}}"},
	sentEnqueue:           {nil, "{}"},
}

// unreachable is the error of a call that never left, which no class says by itself.
const unreachable = "unreachable"

type stubs []*stub

// stub has the replies to the calls of a node, in order. The last is given again and again.
type stub struct {
	name    *yaml.Node
	replies []*stubReply
}

type stubReply struct {
	spec *yaml.Node
	reply.Reply
	said     graphfile.ModelReply
	err      *failure.Error
	harmless bool // the provider does not mind a repeat
	used     bool
}

func (r reader) stubs(n *yaml.Node) (all stubs) {
	for name, replies := range r.Pairs(n, "stubs") {
		s := &stub{name: name}
		for _, spec := range r.sequence(replies, "reply") {
			s.replies = append(s.replies, r.reply(spec))
		}
		all = append(all, s)
	}
	return all
}

func (r reader) reply(n *yaml.Node) *stubReply {
	if n.Kind != yaml.MappingNode {
		r.Failf(n, "a reply is a mapping such as {status: 200, body: {id: 1}}, not %s", yamldoc.Describe(n))
	}
	f := r.Fields(n, "a reply", "status", "headers", "body", "text", "result", "answer", "tool_calls", "error", "message", "harmless")
	s := &stubReply{spec: n, harmless: r.Bool(f.Get("harmless"))}
	s.Header = http.Header{}
	if s.Status = cmp.Or(r.Int(f.Get("status"), 200), http.StatusOK); s.Status > 599 {
		r.Failf(f.Get("status"), "%d is no HTTP status", s.Status)
	}
	f.OneOf("error", "status")
	f.OneOf("error", "headers")
	f.OneOf("error", "body", "text", "tool_calls")
	switch key, value := f.OneOf("body", "text", "result", "answer", "error"); key {
	case "body", "result":
		s.Body = r.JSON(value)
		s.Header.Set("Content-Type", "application/json")
	case "text":
		s.Body = []byte(r.String(value))
		s.Header.Set("Content-Type", "text/plain; charset=utf-8")
	case "answer":
		if s.said.Text = value.Value; value.Kind != yaml.ScalarNode {
			s.said.Text = string(r.JSON(value))
		}
	case "error":
		class := r.Choice(value, "a class of error", append(graph.ProvidersClasses(), unreachable)...)
		s.err = &failure.Error{Class: failure.Class(class), Message: r.String(f.Get("message"))}
		if class == unreachable {
			s.err = &failure.Error{Class: failure.Transient, Message: cmp.Or(s.err.Message, "could not connect"), Outcome: failure.DidNotHappen}
		}
	}
	if message := f.Get("message"); message != nil && s.err == nil {
		r.Failf(message, `"message" goes only with error; a server's own words go in body or text`)
	}
	for name, values := range r.Pairs(f.Get("headers"), "headers") {
		s.Header.Del(name.Value)
		for _, value := range r.List(values) {
			text := strings.Trim(r.String(value), " \t") // as the wire does
			if name.Value == "" || strings.ContainsAny(name.Value, ":\r\n") || strings.ContainsAny(text, "\r\n\x00") {
				r.Failf(value, "no server can send the header %q: a header is one line, and its name has no colon", name.Value)
			}
			s.Header.Add(name.Value, text)
		}
	}
	if _, charset := reply.ParseType(s.Header.Get("Content-Type")); charset != "" && charset != "utf-8" && len(s.Body) > 0 {
		var fits bool
		if s.Body, fits = inCharset(s.Body, charset); !fits {
			r.Failf(n, "the reply cannot be sent in the charset %.40q of its Content-Type, which is unknown or lacks one of its characters", charset)
		}
	}
	for _, spec := range r.List(f.Get("tool_calls")) {
		call := r.Fields(spec, "a tool call", "name", "args")
		s.said.ToolCalls = append(s.said.ToolCalls, graphfile.ToolCall{Name: r.String(call.Need("name")), Args: r.object(call.Get("args"), "args")})
	}
	return s
}

// inCharset returns the bytes that a server would send for text, and whether a node reads them as that text.
func inCharset(text []byte, charset string) (sent []byte, fits bool) {
	sent, err := reply.Encode(text, charset)
	if err != nil {
		sent = text // replies may name more charsets than requests, and most agree on ASCII
	}
	header := http.Header{"Content-Type": {mime.FormatMediaType("text/plain", map[string]string{"charset": charset})}}
	read, _, err := reply.Reply{Header: header, Body: sent}.Read(reply.Text, len(sent))
	return sent, err == nil && bytes.Equal(read, text)
}

// misfit returns why the reply cannot answer a call, or "".
func (s *stubReply) misfit(call graphfile.Sent) string {
	kind := call.Kind
	for key := range yamldoc.Pairs(s.spec) {
		if allowed := append(slices.Clone(kinds[kind].keys), "error", "message"); !slices.Contains(allowed, key.Value) {
			return fmt.Sprintf("whose reply cannot have %q; use %s", key.Value, strings.Join(allowed, ", "))
		}
	}
	speaks := s.said.Text != "" || s.said.ToolCalls != nil
	if kind == graphfile.SentModel && s.err == nil && (speaks != reply.Succeeded(s.Status) || speaks && s.Body != nil) {
		return "whose reply has an answer or tool_calls, or else the status and body of a refusal"
	}
	switch {
	case len(s.Body) == 0 || kind != graphfile.SentHTTP && kind != graphfile.SentModel:
	case s.Status == http.StatusNoContent || s.Status == http.StatusNotModified:
		return fmt.Sprintf("and HTTP delivers no body with the status %d; drop the body, or change the status", s.Status)
	case call.Parts["method"] == http.MethodHead:
		return "and HTTP delivers no body in reply to HEAD; drop the body"
	}
	return ""
}

// give returns copies, which the caller may change.
func (s *stubReply) give(kind graphfile.SentKind) (reply.Reply, error) {
	got := reply.Reply{Status: s.Status, Header: s.Header.Clone(), Body: slices.Clone(s.Body)}
	switch {
	case s.err != nil:
		return reply.Reply{}, new(*s.err)
	case kind == graphfile.SentModel && reply.Succeeded(s.Status):
		got.Body = jsonx.Must(s.said)
	case kind == sentTask && got.Body == nil:
		got.Body = json.RawMessage("null")
	}
	return got, nil
}

// find returns the stub for a task, or nil. One for an item comes before one for the whole node.
func (all stubs) find(task string) (best *stub) {
	for _, s := range all {
		if matches(s.name.Value, task) && (best == nil || strings.Count(s.name.Value, "[") > strings.Count(best.name.Value, "[")) {
			best = s
		}
	}
	return best
}

func (all stubs) names() (names []*yaml.Node) {
	for _, s := range all {
		names = append(names, s.name)
	}
	return names
}

func (all stubs) unused(where string) (problems []Problem) {
	for _, s := range all {
		if i := slices.IndexFunc(s.replies, func(r *stubReply) bool { return !r.used }); i == 0 {
			problems = append(problems, problemf(s.name.Line, "the stub for %q is never used %s", s.name.Value, where))
		} else if i > 0 {
			problems = append(problems, problemf(s.replies[i].spec.Line, "reply %d of the stub for %q is never used %s", i+1, s.name.Value, where))
		}
	}
	return problems
}
