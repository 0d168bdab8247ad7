package agent

import (
	"context"
	"encoding/json"
	"sort"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	summaryInstructions = "The text below is the record of an assistant's work on a task. The assistant will go on " +
		"with only the task and your summary. List every action that was taken and its outcome, so that none is " +
		"repeated. Keep the facts, ids and amounts that are still needed, and say what is left to do. Write only the summary."
	summaryHeading = "You have already begun this task. Do not repeat what is done. This is a summary of your work so far:"

	// An excerpt that the provider refuses is halved, down to the shortest that is worth a summary.
	excerptHalvings = 16
	shortestExcerpt = 256
	// shortestEntry keeps a tool's name and the start of its arguments or result.
	shortestEntry = 80
)

// askForSummary builds the first state of a fresh start, whose first turn writes the summary.
func askForSummary(_ context.Context, view graph.View) (json.RawMessage, error) {
	c, err := load(view)
	switch {
	case err != nil:
		return nil, err
	case view.Error.Node != modelNode: // a tool's failure that the model could not be told
		return nil, failure.New(view.Error.Class, view.Error.Message)
	case len(c.Messages) == 0:
		return nil, failure.New(failure.Wedged, "the prompt is too long for the model, and there is no conversation to summarize")
	case c.Progress.Excerpt == 0:
		c.Progress.Excerpt = len(excerpt(c.entries(), 0))
	case c.Progress.Excerpt/2 < shortestExcerpt:
		return nil, failure.New(failure.Wedged, "the model refuses even a short excerpt of the conversation")
	default:
		c.Progress.Excerpt /= 2
	}
	return jsonx.Must(c), nil
}

// summarize replaces the messages by the model's summary of them.
func (l *loop) summarize(ctx context.Context, t *graph.Try, c *conversation) error {
	record := llm.Message{Role: llm.User, Text: excerpt(c.entries(), c.Progress.Excerpt)}
	reply, err := l.call(ctx, t, c.Progress, llm.Request{System: summaryInstructions, Messages: []llm.Message{record}}, false)
	if err != nil {
		return err
	}
	if blank(reply.Text) { // going on would forget what has been done
		return failure.New(failure.Transient, "the model's summary is empty")
	}
	c.Progress.count(reply)
	c.Summary, c.summarized = reply.Text, true
	c.Progress.Excerpt, c.Progress.Length, c.Progress.Next = 0, 0, modelNode
	return nil
}

// entries tells the conversation as plain text, one entry for each thing said or done.
func (c *conversation) entries() []string {
	entries := []string{"Task: " + c.Prompt}
	if c.Summary != "" {
		entries = append(entries, "Summary of earlier work: "+c.Summary)
	}
	calls := map[string]llm.ToolCall{}
	for _, m := range c.Messages {
		for _, call := range m.Calls {
			calls[call.ID] = call
		}
		switch call := calls[m.CallID]; {
		case m.Failed:
			entries = append(entries, "Called "+call.Name+" "+call.Args, "Error: "+m.Text)
		case m.Role == llm.ToolResult:
			entries = append(entries, "Called "+call.Name+" "+call.Args, "Result: "+m.Text)
		case m.Text != "":
			entries = append(entries, "Assistant: "+m.Text)
		}
	}
	return entries
}

// excerpt joins entries in about limit bytes, or whole if that is zero. It cuts
// the longest first and drops none, so that every action stays on the record.
func excerpt(entries []string, limit int) string {
	each := sort.Search(limit+1, func(each int) bool {
		size := 0
		for _, entry := range entries {
			size += min(len(entry), each)
		}
		return size > limit
	})
	var text strings.Builder
	for _, entry := range entries {
		if limit > 0 {
			entry = shorten(entry, max(each-1, shortestEntry))
		}
		text.WriteString(entry + "\n")
	}
	return text.String()
}
