package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// call sends the request to the first provider that is neither exhausted nor
// down. If all that are left are down, it waits for the first of them.
func (l *loop) call(ctx context.Context, t *graph.Try, p progress, r llm.Request, streams bool) (llm.Reply, error) {
	r.Limit = t.Limits.StateBytes
	providers := l.Providers[min(p.Provider, len(l.Providers)-1):] // a deploy may have removed some
	var wait error
	for i, provider := range providers {
		s := &stream{try: t, last: !l.RetryStreamed, Piece: events.Piece{Turn: p.Turns + 1}}
		if streams {
			r.OnText = s.send
		}
		var reply llm.Reply
		var failed error
		err := use(ctx, provider.Uses, func() error {
			if t.Keeps {
				t.Keep("prompt", prompt(r))
			}
			if reply, failed = provider.Client.Send(ctx, r); failed == nil {
				s.report(s.held)
			}
			return failed
		})
		switch {
		case !graph.IsDown(err):
			return reply, l.Redact(err)
		case s.last && s.Offset > 0:
			return reply, l.Redact(failed) // waiting out the outage would be a retry too
		case failed != nil && ctx.Err() != nil && i+1 < len(providers):
			// No time is left for the fallback. After a wait, this job might be the probe again, and again.
			return reply, l.Redact(failed)
		}
		wait = cmp.Or(wait, err)
	}
	return llm.Reply{}, wait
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
	if kept.Earlier == 0 {
		kept.System = r.System
	}
	kept.Messages = r.Messages[kept.Earlier:]
	return jsonx.Must(kept)
}

// fallBack moves on to the next provider when one has failed for good.
func (l *loop) fallBack(view graph.View, cause failure.Summary) ([]graph.Write, bool) {
	c, err := load(view)
	if err != nil || !providersFault(cause) || c.Progress.Provider+1 >= len(l.Providers) {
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

// stream reports one reply's text as it arrives.
type stream struct {
	try  *graph.Try
	last bool   // a try that has streamed is the last
	held string // may be the start of a secret, which a model sends a few letters at a time
	events.Piece
}

func (s *stream) send(text string) {
	text, s.held = s.try.Hide(s.held+text, s.Offset == 0)
	s.report(text)
}

func (s *stream) report(text string) {
	if text == "" {
		return
	} else if s.last {
		s.try.Last()
	}
	s.Text = text
	s.try.Progress(jsonx.Must(s.Piece))
	s.Offset += len(text)
}
