package agent

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/typed"
)

// conversation is the state of the inner graph. A step appends its messages and
// rewrites only Progress, so the bytes stored are linear in the conversation.
// This is a stored format: add to it, never change it.
type conversation struct {
	Input
	// Summary stands for the messages before the last fresh start.
	Summary  string        `json:"summary,omitempty"`
	Messages []llm.Message `json:"messages"` // after the prompt
	Progress progress      `json:"progress"`

	stored     int  // how many of Messages were there before this step
	summarized bool // in this step
}

type progress struct {
	Result
	// Next is the node that runs next, or empty once there is an answer.
	Next string `json:"next"`
	// Length is that of the conversation at the last reply, in tokens.
	Length int `json:"length,omitempty"`
	// Excerpt is set while a summary is due: the bytes of conversation to show for it.
	Excerpt int `json:"excerpt,omitempty"`

	// Provider counts the providers that were exhausted in this Round.
	Provider int    `json:"provider,omitempty"`
	Round    string `json:"round,omitempty"`
	// A replay renews the limits by moving their zero.
	TurnsBefore  int `json:"turns_before,omitempty"`
	TokensBefore int `json:"tokens_before,omitempty"`
}

func load(view graph.View) (*conversation, error) {
	c, err := typed.DecodeValue[conversation]("the conversation", view.State.JSON())
	c.stored = len(c.Messages)
	c.Progress.enter(view.Round)
	return &c, err
}

// enter gives a new round the first provider again, which may have been mended since.
func (p *progress) enter(round string) {
	if p.Round == round {
		return
	}
	was, _, _ := strings.Cut(p.Round, ".")
	if replays, _, _ := strings.Cut(round, "."); replays != was {
		p.TurnsBefore, p.TokensBefore = p.Turns, p.Tokens.Total
	}
	p.Round, p.Provider = round, 0
}

func (p *progress) count(reply llm.Reply) {
	p.Turns++
	p.Model, p.Length = reply.Model, reply.InputTokens+reply.OutputTokens
	p.Tokens.Input += reply.InputTokens
	p.Tokens.Output += reply.OutputTokens
	p.Tokens.Total += p.Length
}

// writes returns what this step changed.
func (c *conversation) writes() []graph.Write {
	writes := []graph.Write{{Field: "progress", Op: graph.Set, Value: jsonx.Must(c.Progress)}}
	if c.summarized {
		return append(writes,
			graph.Write{Field: "summary", Op: graph.Set, Value: jsonx.Must(c.Summary)},
			graph.Write{Field: "messages", Op: graph.Delete})
	}
	if added := c.Messages[c.stored:]; len(added) > 0 {
		writes = append(writes, graph.Write{Field: "messages", Op: graph.Append, Value: jsonx.Must(added)})
	}
	return writes
}

// transcript is the conversation as the model sees it.
func (c *conversation) transcript() []llm.Message {
	first := llm.Message{Role: llm.User, Text: c.Prompt}
	if c.Summary != "" {
		first.Text += "\n\n" + summaryHeading + "\n\n" + c.Summary
	}
	return append([]llm.Message{first}, c.Messages...)
}

// portableID is what both APIs take as the id of a tool call.
var portableID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// addCalls appends a reply that calls tools. Some servers give no ids or repeat
// them, and a fallback would refuse such a conversation.
func (c *conversation) addCalls(m llm.Message) {
	taken := map[string]bool{}
	for _, earlier := range c.Messages {
		taken[earlier.CallID] = true
	}
	for i := range m.Calls {
		call := &m.Calls[i]
		if taken[call.ID] || !portableID.MatchString(call.ID) {
			call.ID, m.Blocks = fmt.Sprintf("cairn_%d_%d", c.Progress.Turns, i), nil
		}
		taken[call.ID] = true
	}
	c.Messages = append(c.Messages, m)
}

// pending returns the first tool call that has no result yet.
func (c *conversation) pending() (llm.ToolCall, bool) {
	for i, m := range slices.Backward(c.Messages) {
		if answered := len(c.Messages) - 1 - i; m.Role == llm.Assistant {
			if answered < len(m.Calls) {
				return m.Calls[answered], true
			}
			break
		}
	}
	return llm.ToolCall{}, false
}

// resultBytes bounds what one tool call adds, so that one large reply cannot end the conversation.
const resultBytes = 256 << 10

// addResult answers the pending call.
func (c *conversation) addResult(text string, failed bool) {
	call, _ := c.pending()
	c.Messages = append(c.Messages, llm.Message{Role: llm.ToolResult, CallID: call.ID, Text: shorten(text, resultBytes), Failed: failed})
}

// resultText shows a string without its quotes, unless that leaves nothing to see.
func resultText(result json.RawMessage) string {
	var text string
	if json.Unmarshal(result, &text) == nil && !blank(text) {
		return text
	}
	return string(result)
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// shorten keeps about limit bytes, from both ends of the text.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit-limit/4], text[len(text)-limit/4:]
	return strings.ToValidUTF8(fmt.Sprintf("%s[… %d bytes cut …]%s", head, len(text)-limit, tail), "")
}
