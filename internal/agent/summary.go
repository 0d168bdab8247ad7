package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sort"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
)

const (
	summaryInstructions = "The text below is the record of an assistant's conversation with a user. The assistant will go on " +
		"with only the user's last message and your summary. List every action that was taken and its outcome, so that none is " +
		"repeated. Keep the facts, ids and amounts that are still needed, and say what is left to do. Write only the summary."
	summaryHeading = "This is a summary of the conversation and of your work so far. Do not repeat what is done:"

	// An excerpt that the provider refuses is halved, down to the shortest that is worth a summary.
	excerptHalvings = 16
	shortestExcerpt = 256
	// shortestEntry keeps a tool's name and the start of its arguments or result.
	shortestEntry = 80
)

// askForSummary builds the first state of a fresh start, whose first turn writes the summary.
func askForSummary(ctx context.Context, view graph.View) (json.RawMessage, error) {
	c, err := load(view)
	all := c.after(visitOf(ctx).told.messages)
	switch alone := len(transcript(all)) == 1; {
	case err != nil:
		return nil, err
	case view.Error.Node != modelNode: // a tool's failure that the model could not be told
		return nil, failure.New(view.Error.Class, view.Error.Message)
	case alone && c.Summary != "":
		return nil, failure.New(failure.Wedged, "the user's last message is too long for the model, even with all before it summarized")
	case alone:
		return nil, failure.New(failure.Wedged, "the prompt is too long for the model, and there is no conversation to summarize")
	case c.Progress.Excerpt == 0:
		c.Progress.Excerpt = len(excerpt(entries(all), 0))
	case c.Progress.Excerpt/2 < shortestExcerpt:
		return nil, failure.New(failure.Wedged, "the model refuses even a short excerpt of the conversation")
	default:
		c.Progress.Excerpt /= 2
	}
	next, err := view.State.Apply(c.writes())
	if err != nil {
		return nil, err
	}
	return next.JSON(), nil
}

// summarize replaces the messages by the model's summary of them.
func (l *loop) summarize(ctx context.Context, t *graph.Try, c *conversation) error {
	record := llm.Message{Role: llm.User, Text: excerpt(entries(c.after(visitOf(ctx).told.messages)), c.Progress.Excerpt)}
	reply, _, err := l.call(ctx, t, c, llm.Request{System: summaryInstructions, Messages: []llm.Message{record}}, false)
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

// current returns what a conversation's last summary has left of it: the user's last message before the summary,
// which is the task that was under way, and the messages since. Without a summary, rest is all of it.
func current(all []llm.Message) (task llm.Message, summary string, rest []llm.Message) {
	task, rest = llm.Message{Role: llm.User}, all
	latest := task
	for i, m := range all {
		if m.Role == summaryRole {
			task, summary, rest = latest, m.Text, all[i+1:]
		} else if m.Role == llm.User && !m.Aside {
			latest = m
		}
	}
	return task, summary, rest
}

// transcript is the conversation as the model sees it.
func transcript(all []llm.Message) []llm.Message {
	task, summary, rest := current(all)
	if rest = slices.DeleteFunc(slices.Clone(rest), llm.Message.Blank); summary == "" {
		return rest
	}
	task.Text += "\n\n" + summaryHeading + "\n\n" + summary
	return append([]llm.Message{task}, rest...)
}

// entries tells the conversation as plain text, one entry for each thing said or done.
func entries(all []llm.Message) (told []string) {
	// A line within an entry is indented, so that no text can pass for an entry of its own.
	add := func(label, text string) { told = append(told, label+strings.ReplaceAll(text, "\n", "\n  ")) }
	task, summary, rest := current(all)
	if summary != "" {
		add("User: ", task.Text)
		add("Summary of earlier work: ", summary)
	}
	calls := map[string]llm.ToolCall{}
	for _, m := range rest {
		for _, call := range m.Calls {
			calls[call.ID] = call
		}
		for _, f := range m.Files {
			add("User sent a file: ", cmp.Or(f.Name, f.Type, "an image"))
		}
		if call := calls[m.CallID]; m.Role == llm.ToolResult {
			add("Called ", call.Name+" "+call.Args)
		}
		switch {
		case m.Failed:
			add("Error: ", m.Text)
		case m.Role == llm.ToolResult:
			add("Result: ", m.Text)
		case m.Aside, m.Text == "":
		case m.Role == llm.User:
			add("User: ", m.Text)
		default:
			add("Assistant: ", m.Text)
		}
	}
	return told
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
