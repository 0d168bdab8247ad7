package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/typed"
)

// conversation is the state of the inner graph: what has been said since the node's opening. A step appends
// its messages and rewrites at most Progress, so the bytes stored are linear in the conversation.
// This is a stored format: add to it, never change it.
type conversation struct {
	// Summary stands for the messages before the last fresh start.
	Summary  string        `json:"summary,omitempty"`
	Messages []llm.Message `json:"messages"`
	Progress position      `json:"progress"`

	stored     int  // how many of Messages were there before this step
	summarized bool // in this step
	billed     int  // tokens, in this try
}

type position struct {
	// Its Tokens are those that release 1 counted. The engine has the rest.
	Result
	// Next is empty once there is an answer.
	Next string `json:"next"`
	// Length is that of the conversation at the last reply, in tokens.
	Length int `json:"length,omitempty"`
	// Asides counts the answers that were asked for again.
	Asides int `json:"asides,omitempty"`
	// Excerpt is set while a summary is due: the bytes of conversation to show for it.
	Excerpt int `json:"excerpt,omitempty"`

	// In this Round, so many providers were exhausted, and so many answers missed the schema.
	Provider int    `json:"provider,omitempty"`
	Misses   int    `json:"misses,omitempty"`
	Round    string `json:"round,omitempty"`
	// These are the counts at the last replay. The limits are on what has come since.
	TurnsBefore  int `json:"turns_before,omitempty"`
	TokensBefore int `json:"tokens_before,omitempty"`
}

func load(view graph.View) (*conversation, error) {
	c, err := decode(view.State.JSON())
	c.Progress.enter(view.Round)
	return c, err
}

func decode(state json.RawMessage) (*conversation, error) {
	c, err := typed.DecodeValue[conversation]("the conversation", state)
	c.stored = len(c.Messages)
	return &c, err
}

// enter gives a new round the first provider again, which may have been mended since.
func (p *position) enter(round string) {
	if p.Round == round {
		return
	}
	was, _, _ := strings.Cut(p.Round, ".")
	if replays, _, _ := strings.Cut(round, "."); replays != was {
		p.TurnsBefore, p.TokensBefore = p.Turns, p.Tokens.Total
	}
	p.Round, p.Provider, p.Misses = round, 0, 0
}

func (p *position) count(reply llm.Reply) {
	p.Turns++
	p.Model, p.Length = reply.Model, reply.Tokens.Total
}

// writes returns what a model's step changed.
func (c *conversation) writes() []graph.Write {
	writes := []graph.Write{{Field: "progress", Op: graph.Set, Value: jsonx.Must(c.Progress)}}
	if c.summarized {
		return append(writes,
			graph.Write{Field: "summary", Op: graph.Set, Value: jsonx.Must(c.Summary)},
			graph.Write{Field: "messages", Op: graph.Delete})
	}
	if added := c.Messages[c.stored:]; len(added) > 0 {
		writes = append(writes, appending(added...)...)
	}
	return writes
}

func appending(messages ...llm.Message) []graph.Write {
	return []graph.Write{{Field: "messages", Op: graph.Append, Value: jsonx.Must(messages)}}
}

// after returns the conversation that follows an opening's messages, with those.
func (c *conversation) after(opening []llm.Message) []llm.Message {
	all := slices.Concat(opening, c.Messages)
	if c.Summary != "" {
		all = slices.Insert(all, len(opening), llm.Message{Role: summaryRole, Text: c.Summary})
	}
	// The results of calls that ran side by side are stored by tool. Some providers match them to the calls by their order.
	for i, m := range all {
		slices.SortStableFunc(all[i+1:min(i+1+len(m.Calls), len(all))], func(a, b llm.Message) int {
			return slices.IndexFunc(m.Calls, hasID(a.CallID)) - slices.IndexFunc(m.Calls, hasID(b.CallID))
		})
	}
	return all
}

// turn numbers the next reply for readers of a stream. An answer that is asked for again keeps its number.
func (c *conversation) turn(told opening) int {
	return told.turn + c.Progress.Turns - c.Progress.Asides + 1
}

// addCalls appends a reply that calls tools. Some servers give no ids or repeat them, and no provider takes back a call with no name.
func (c *conversation) addCalls(m llm.Message) {
	for i := range m.Calls {
		call := &m.Calls[i]
		for n := i; call.ID == "" || slices.ContainsFunc(m.Calls[:i], hasID(call.ID)); n++ {
			call.ID = fmt.Sprintf("cairn_%d_%d", c.Progress.Turns, n)
		}
		call.Name = cmp.Or(call.Name, "end") // which no tool can have
	}
	c.Messages = append(c.Messages, m)
}

// due returns the tool calls that run next: the first that has no result, and those that run beside it.
func (c *conversation) due() []llm.ToolCall {
	answered := map[string]bool{}
	for _, m := range slices.Backward(c.Messages) {
		if m.Role == llm.ToolResult {
			answered[m.CallID] = true
			continue
		}
		open := slices.DeleteFunc(slices.Clone(m.Calls), func(call llm.ToolCall) bool { return answered[call.ID] })
		if alone := slices.IndexFunc(open, func(call llm.ToolCall) bool { return !call.Beside }); alone >= 0 {
			return open[:max(alone, 1)]
		}
		return open
	}
	return nil
}

// resultBytes bounds what one tool call adds, so that one large reply cannot end the conversation.
const resultBytes = 256 << 10

func resultOf(call llm.ToolCall, text string, failed bool) llm.Message {
	return llm.Message{Role: llm.ToolResult, CallID: call.ID, Text: shorten(text, resultBytes), Failed: failed}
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
