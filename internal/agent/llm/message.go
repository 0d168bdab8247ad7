package llm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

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
	Files []File     `json:"files,omitempty"`
	Calls []ToolCall `json:"calls,omitempty"`

	CallID string `json:"call_id,omitempty"` // the call that a result answers
	Failed bool   `json:"failed,omitempty"`  // the result is an error
	// Aside marks an answer that missed its schema, and the reason why. They are for the model alone.
	Aside bool `json:"aside,omitempty"`

	Native *Native `json:"native,omitempty"`
	// Blocks is what release 1 stored in place of Native: the whole content of one of Anthropic's replies.
	Blocks []json.RawMessage `json:"blocks,omitempty"`
}

// Blank reports whether the message says nothing. Providers refuse such a one.
func (m Message) Blank() bool {
	return m.Role != ToolResult && strings.TrimSpace(m.Text) == "" && len(m.Files)+len(m.Calls) == 0
}

// resultText is for the APIs that have no flag for an error.
func (m Message) resultText() string {
	if m.Failed {
		return "Error: " + m.Text
	}
	return m.Text
}

// ToolCall is a model's wish to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Args string `json:"args"` // as the model wrote them, which may not be JSON
	// Beside says that the call only reads, and runs beside its neighbours that do.
	Beside bool `json:"beside,omitempty"`
}

// object returns the arguments in a form that every provider takes back.
func (c ToolCall) object() json.RawMessage {
	args, err := jsonx.Object([]byte(c.Args))
	if err != nil {
		return json.RawMessage("{}")
	}
	return args
}

// PDF is the one type of a File that is no image.
const PDF = "application/pdf"

// File is an image or a PDF. It has Data or a URL, and only an image with a URL may lack a Type.
type File struct {
	Type string `json:"type,omitempty"`
	Data []byte `json:"data,omitempty"`
	URL  string `json:"url,omitempty"`
	Name string `json:"name,omitempty"`
}

// link is the file's own URL, or one that holds its data.
func (f File) link() string {
	if f.URL != "" {
		return f.URL
	}
	return "data:" + f.Type + ";base64," + base64.StdEncoding.EncodeToString(f.Data)
}

// portableID is what OpenAI and Anthropic take as the id of a tool call.
var portableID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// portable returns a conversation as one provider can take it: with no other's reasoning, and with no id of a call
// that it would refuse. A provider gets its own ids back as they were, unless it has given one twice.
func portable(messages []Message, own func(Origin) bool, validID *regexp.Regexp) []Message {
	messages = slices.Clone(messages)
	taken, renamed := map[string]bool{}, map[string]string{}
	for i := range messages {
		m := &messages[i]
		if m.Native != nil && !own(m.Native.From) {
			m.Native = nil
		}
		m.Calls, m.CallID = slices.Clone(m.Calls), renamed[m.CallID]
		for j := range m.Calls {
			id := m.Calls[j].ID
			for n := len(taken); taken[id] || m.Native == nil && !validID.MatchString(id); n++ {
				id = fmt.Sprintf("c%08d", n)
			}
			taken[id], renamed[m.Calls[j].ID], m.Calls[j].ID = true, id, id
		}
	}
	return messages
}
