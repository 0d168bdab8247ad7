package model

import "encoding/json"

// Role says whose a [Message] is.
type Role string

// The roles.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
	// Summary marks an agent's summary of the conversation, which replaces all earlier messages. Keep it in the history, and do not show it.
	Summary Role = "summary"
)

// Message is one entry of a conversation. Keep those of [Result.Messages] whole, to give them to the next visit.
type Message struct {
	Role    Role   `json:"role"`
	Content string `json:"content"`
	Files   []File `json:"files,omitempty"` // a user's

	ToolCalls []ToolCall `json:"tool_calls,omitempty"` // an assistant's
	// A tool's result names the call that it answers, and says whether it is an error.
	ToolCallID string `json:"tool_call_id,omitempty"`
	Error      bool   `json:"error,omitempty"`

	// Native is what the provider must get back with its reply, such as its reasoning. No other provider gets it.
	Native json.RawMessage `json:"native,omitempty"`
	// Tokens is the length of the conversation at a reply, if the [Loop] has SummarizeAfter.
	Tokens int `json:"tokens,omitempty"`
	// Turn matches the Turn of the reply's events.Piece values, if it was streamed.
	Turn int `json:"turn,omitempty"`
}

// ToolCall is a model's wish to run a tool, in the form that Chat Completions gives it.
type ToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"` // "function"
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"` // as the model wrote them
	} `json:"function"`
}

// File is an image or a PDF. It has a Type and Data, or a URL that the provider fetches.
type File struct {
	// Type is image/png, image/jpeg, image/gif, image/webp or application/pdf. A URL with none is an image's, unless its path ends in .pdf.
	Type string `json:"type,omitempty"`
	Data []byte `json:"data,omitempty"`
	URL  string `json:"url,omitempty"`
	Name string `json:"name,omitempty"`
}
