package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/jsonx"
)

// Input is what one visit of the node tells the model. Its lists are compact JSON, and may be nil or null.
type Input struct {
	System, Prompt  string
	Messages, Files json.RawMessage
}

// summaryRole is that of a message which stands for all before it.
const summaryRole llm.Role = "summary"

// message is an entry of a conversation as users have it. It follows Chat Completions, the form in which most
// histories are kept. Users store it, so add to it and never change it.
type message struct {
	Role      llm.Role    `json:"role"`
	Content   string      `json:"content"`
	Files     []llm.File  `json:"files,omitempty"`
	ToolCalls []toolCall  `json:"tool_calls,omitempty"`
	CallID    string      `json:"tool_call_id,omitempty"`
	Error     bool        `json:"error,omitempty"`
	Native    *llm.Native `json:"native,omitempty"`
	// Tokens is the length of the conversation at this reply, for a node that summarizes after so many.
	Tokens int `json:"tokens,omitempty"`
	// Turn is that of this reply's pieces, for a node that streams. The count goes on from it, however the history is trimmed.
	Turn int `json:"turn,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// opening is an Input that has been read.
type opening struct {
	system   string
	given    []string // the messages as they came, with members that Cairn does not know, and then the prompt's
	messages []llm.Message
	// These are those of the assistant's last message; see message. answered says that nothing has been said since.
	turn, length int
	answered     bool
}

func invalid(format string, args ...any) error {
	return failure.New(failure.Invalid, fmt.Sprintf(format, args...))
}

// items takes null for an empty list, as a chat's history is before its first turn.
func items(list json.RawMessage, name string) ([]string, error) {
	switch {
	case list == nil, string(list) == "null":
		return nil, nil
	case list[0] != '[':
		return nil, fmt.Errorf("%s must be a list, not %s", name, jsonx.Kind(list))
	}
	return jsonx.Items(string(list)), nil
}

func (in Input) read() (o opening, err error) {
	if o.given, err = items(in.Messages, "messages"); err != nil {
		return o, invalid("%v", err)
	}
	var open []llm.ToolCall
	for i, text := range o.given {
		m, err := readMessage(text)
		if err == nil && (m.Role != llm.ToolResult || len(o.messages) > 0) { // a history that was trimmed may begin with the results of calls that are gone
			open, err = o.add(m, open)
		}
		if err != nil {
			return o, invalid("messages[%d]: %v", i, err)
		}
	}
	if len(open) > 0 {
		return o, invalid("messages: the tool call %.60q has no result", open[0].ID)
	}
	prompt := llm.Message{Role: llm.User, Text: in.Prompt}
	if prompt.Files, err = readFiles(in.Files); err != nil {
		return o, invalid("%v", err)
	} else if !prompt.Blank() {
		o.given, o.messages = append(o.given, string(jsonx.Must(forUsers(prompt)))), append(o.messages, prompt)
		o.answered = false
	}
	switch o.system = in.System; {
	case len(o.messages) == 0:
		return o, invalid("the prompt is empty")
	case o.answered:
		return o, invalid("the prompt is empty, and nobody has said anything since the assistant's last message")
	}
	return o, nil
}

// add takes the next message. open are the calls that still need a result.
func (o *opening) add(m message, open []llm.ToolCall) ([]llm.ToolCall, error) {
	next := llm.Message{Role: m.Role, Text: m.Content, Files: m.Files, CallID: m.CallID, Failed: m.Error, Native: m.Native}
	for _, call := range m.ToolCalls {
		if call.ID == "" || call.Function.Name == "" || slices.ContainsFunc(next.Calls, hasID(call.ID)) {
			return nil, errors.New("each tool call needs an id of its own and a function.name")
		}
		next.Calls = append(next.Calls, llm.ToolCall{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
	}
	switch i := slices.IndexFunc(open, hasID(m.CallID)); {
	case m.Role == llm.ToolResult && i < 0:
		return nil, fmt.Errorf("its tool_call_id %.60q is not that of a call just before it", m.CallID)
	case m.Role == llm.ToolResult:
		open = slices.Delete(open, i, i+1)
	case len(open) > 0:
		return nil, fmt.Errorf("it comes before the result of the tool call %.60q", open[0].ID)
	case m.Role == llm.Assistant:
		open, o.turn, o.length = slices.Clone(next.Calls), max(o.turn+1, m.Turn), m.Tokens
	}
	if o.answered = m.Role == llm.Assistant || o.answered && next.Blank(); !next.Blank() {
		o.messages = append(o.messages, next)
	}
	return open, nil
}

func hasID(id string) func(llm.ToolCall) bool {
	return func(call llm.ToolCall) bool { return call.ID == id }
}

// readMessage quotes nothing but a role, since its errors reach producers.
func readMessage(text string) (message, error) {
	var m struct {
		message
		Files json.RawMessage `json:"files"`
	}
	content := gjson.Get(text, "content")
	switch {
	case text[0] != '{':
		return m.message, fmt.Errorf("it is %s, not an object with role and content", jsonx.Kind([]byte(text)))
	case content.Type != gjson.Null && content.Type != gjson.String:
		return m.message, fmt.Errorf("its content must be text, not %s; images and PDFs go under files", jsonx.Kind([]byte(content.Raw)))
	}
	err := json.Unmarshal([]byte(text), &m)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return m.message, fmt.Errorf("its %s cannot be a JSON %s", strings.TrimPrefix(misfit.Field, "message."), misfit.Value)
	} else if err == nil {
		m.message.Files, err = readFiles(m.Files)
	}
	switch {
	case err != nil:
	case m.Role == "system", m.Role == "developer":
		err = fmt.Errorf("it has the role %q; instructions go in the node's system, where no history can put them", m.Role)
	case !slices.Contains([]llm.Role{llm.User, llm.Assistant, llm.ToolResult, summaryRole}, m.Role):
		err = fmt.Errorf("its role is %.20q, not user, assistant or tool", m.Role)
	case content.Type == gjson.Null && len(m.ToolCalls)+len(m.message.Files) == 0: // most often a misspelt field
		err = errors.New("it has no content")
	case m.Role != llm.User && len(m.message.Files) > 0:
		err = errors.New("only a user's message can have files")
	case m.Role != llm.Assistant && (len(m.ToolCalls) > 0 || m.Native != nil):
		err = errors.New("only an assistant's message can have tool_calls or native")
	}
	return m.message, err
}

func forUsers(m llm.Message) message {
	out := message{Role: m.Role, Content: m.Text, Files: m.Files, CallID: m.CallID, Error: m.Failed, Native: m.Native}
	for _, call := range m.Calls {
		c := toolCall{ID: call.ID, Type: "function"}
		c.Function.Name, c.Function.Arguments = call.Name, cmp.Or(call.Args, "{}")
		out.ToolCalls = append(out.ToolCalls, c)
	}
	return out
}

// continued returns the whole conversation in the form in which it came.
func (o opening) continued(c *conversation, spec *Spec) json.RawMessage {
	all := slices.Clone(o.given)
	added := slices.DeleteFunc(c.after(nil), func(m llm.Message) bool { return m.Aside })
	for i, m := range added {
		out := forUsers(m)
		if i == len(added)-1 && spec.SummarizeAfter > 0 {
			out.Tokens = c.Progress.Length
		}
		if i == len(added)-1 && spec.Stream {
			out.Turn = c.turn(o) - 1
		}
		all = append(all, string(jsonx.Must(out)))
	}
	return json.RawMessage("[" + strings.Join(all, ",") + "]")
}
