package graphfile

import (
	"context"
	"encoding/json"

	"github.com/cairn/cairn/internal/jsonx"
)

// shown has the parts of a request that a step keeps. Headers are left out, since credentials go there.
type shown struct {
	kind, method string
	target       *Text // the URL or the subject
	query        *Value
	body         body
}

// keep adds the request to its try's step. Values of env appear by their names, so that nothing
// computed from a secret is kept. The request itself has been rendered, so no part of it fails now.
func (r shown) keep(ctx context.Context, s *Scope) {
	if !s.Try.Keeps || r.kind == "" {
		return
	}
	masked := *s
	masked.hidesEnv = true
	target, _ := r.target.bytes(ctx, &masked)
	sent := jsonx.Begin(nil).Text("method", r.method).Text(map[string]string{"http": "url", "nats": "subject"}[r.kind], string(target))
	if r.query != nil {
		query, _ := r.query.Render(ctx, &masked)
		sent = sent.Raw("query", query)
	}
	var content json.RawMessage
	if r.body.value != nil {
		content, _ = r.body.value.Render(ctx, &masked)
	} else if text, _ := r.body.meaning(ctx, &masked); len(text) > 0 {
		content = jsonx.Must(string(text))
	}
	s.Try.Keep(r.kind, sent.Raw(r.body.key, content).End())
}
