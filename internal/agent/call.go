package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// call sends the request to the first provider that is neither exhausted nor
// down. If all that are left are down, it waits for the first of them.
func (l *loop) call(ctx context.Context, t *graph.Try, c *conversation, r llm.Request, streams bool) (llm.Reply, *stream, error) {
	r.Limit = t.Limits.StateBytes
	for _, provider := range l.Providers {
		r.Origins = append(r.Origins, provider.Client.Origin)
	}
	s := &stream{try: t, once: l.StreamOnce, turn: c.turn(visitOf(ctx).told)}
	if streams {
		r.OnText = s.send
	}
	providers := l.Providers[min(c.Progress.Provider, len(l.Providers)-1):] // a deploy may have removed some
	var wait error
	for i, provider := range providers {
		var reply llm.Reply
		var failed error
		err := use(ctx, provider.Uses, func() error {
			if t.Keeps {
				t.Keep("prompt", prompt(r))
			}
			if reply, failed = provider.Client.Send(ctx, r); failed != nil {
				s.takeBack()
			} else if streams && s.offset != len(reply.Text) && !s.isFinal() { // it was not streamed, or with commentary before it
				s.takeBack()
				s.send(reply.Text)
			}
			if c.billed += reply.Tokens.Total; reply.Billed {
				t.Bill(graph.Bill{Asked: provider.Client.Model, Model: reply.Model, Tokens: reply.Tokens, Reported: reply.Reported})
			}
			return failed
		})
		switch {
		case !graph.IsDown(err):
			return reply, s, l.Redact(err)
		case s.isFinal():
			return reply, s, l.Redact(failed) // waiting out the outage would be a retry too
		case failed != nil && ctx.Err() != nil && i+1 < len(providers):
			// No time is left for the fallback. After a wait, this job might be the probe again, and again.
			return reply, s, l.Redact(failed)
		}
		wait = cmp.Or(wait, err)
	}
	return llm.Reply{}, s, wait
}

// prompt is what a step keeps of a request. The steps before it have the conversation up to the model's last reply.
func prompt(r llm.Request) json.RawMessage {
	var kept struct {
		System   string        `json:"system,omitempty"`
		Earlier  int           `json:"earlier_messages,omitempty"`
		Messages []llm.Message `json:"messages"`
	}
	for i, m := range r.Messages {
		if m.Role == llm.Assistant {
			kept.Earlier = i + 1
		}
	}
	if kept.Earlier == 0 || r.Messages[len(r.Messages)-1].Role == llm.User {
		kept.System = r.System
	}
	for _, m := range r.Messages[kept.Earlier:] {
		m.Files = slices.Clone(m.Files)
		for i := range m.Files {
			m.Files[i].Data = nil
		}
		kept.Messages = append(kept.Messages, m)
	}
	return jsonx.Must(kept)
}

// fallBack moves on to the next provider when one has failed for good.
func (l *loop) fallBack(view graph.View, _ json.RawMessage, cause failure.Summary) ([]graph.Write, bool) {
	c, err := load(view)
	if err != nil || !providersFault(cause) || strings.Contains(cause.Message, cannotList) || c.Progress.Provider+1 >= len(l.Providers) {
		return nil, false
	}
	c.Progress.Provider++
	c.Progress.Next = modelNode
	return c.writes(), true
}

// providersFault tells a failure that another provider or a later try could
// mend from one that lies in the request.
func providersFault(cause failure.Summary) bool {
	classes := []failure.Class{failure.Transient, failure.RateLimited, failure.Timeout, failure.Auth, failure.Quota}
	notToBeRetried := cause.Class == failure.Unclassified && (cause.Status >= http.StatusInternalServerError || cause.Status == http.StatusTooManyRequests)
	return slices.Contains(classes, cause.Class) || notToBeRetried
}
