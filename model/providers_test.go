package model_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// Each case of testdata/providers is the first reply to an agent with one tool, find. "reply" is a body, and "stream" has an event on each line.
// They are written from the providers' docs and from public reports; none is a recording of a live call.
func TestEachProvidersShapeOfReply(t *testing.T) {
	datadriven.Walk(t, "testdata/providers", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			api, first := string(model.OpenAI), llmtest.Reply{Status: http.StatusOK, Body: d.Input}
			d.MaybeScanArgs(t, "api", &api)
			d.MaybeScanArgs(t, "status", &first.Status)
			if d.Cmd == "stream" {
				first.Header, first.Body = http.Header{"Content-Type": {"text/event-stream"}}, asEvents(d.Input)
			}
			if d.HasArg("dropped") { // the connection ends before the length that it has announced
				first.Header.Set("Content-Length", "99999")
			}
			return playReply(t, serve(t, model.API(api), inTurn(first, hello)), d.Cmd == "stream")
		})
	})
}

func asEvents(lines string) (events string) {
	for line := range strings.Lines(lines) {
		if kind := gjson.Get(line, "type").Str; kind != "" {
			events += "event: " + kind + "\n"
		}
		events += "data: " + strings.TrimSpace(line) + "\n\n"
	}
	return events
}

func playReply(t *testing.T, f fake, stream bool) string {
	var out strings.Builder
	find := model.Func("find", "Finds an order.", func(_ context.Context, _ ticket, args struct {
		ID string `json:"id,omitempty"`
	}) (string, error) {
		fmt.Fprintf(&out, "ran find(%s)\n", args.ID)
		return "found", nil
	})
	r := f.request()
	r.Provider.Model, r.Stream = "asked", stream
	result := cairntest.Run(t, agentGraph(r, tools(find), pipeline.Retry(failure.Policy{Attempts: 1})), question)

	if requests := f.Requests(); result.Failure != nil {
		_, detail, _ := strings.Cut(result.Failure.Detail, `node "model" failed after 1 attempt: `)
		fmt.Fprintf(&out, "%s: %.110s\n", result.Failure.Class, strings.Join(strings.Fields(detail), " "))
	} else if len(requests) == 1 {
		fmt.Fprintf(&out, "answer: %s\n", result.State.Result.Answer)
	} else {
		body := requests[1].Body
		for _, m := range append(body.Get(`messages.#(role=="assistant")#`).Array(), body.Get(`input.#(type)#`).Array()...) {
			fmt.Fprintf(&out, "sent back: %s\n", m.Raw)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(result.Usage)) {
		if u := result.Usage[name]; name != "asked" || len(f.Requests()) == 1 {
			fmt.Fprintf(&out, "%s: %+v\n", name, u)
		}
	}
	return out.String()
}
