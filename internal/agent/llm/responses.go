package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// responsesAPI speaks OpenAI's Responses. The provider stores nothing: each request has the whole conversation,
// so a job can wait for longer than a stored response would last, and a fallback can go on with it.
type responsesAPI struct {
	Config
	service responses.ResponseService
}

func newResponses(c Config) responsesAPI {
	return responsesAPI{c, responses.NewResponseService(c.openAIOptions()...)}
}

func (a responsesAPI) send(ctx context.Context, r Request) (Reply, error) {
	var response, problem gjson.Result
	var items []gjson.Result
	err := a.openAIExchange(r, func(options ...option.RequestOption) error {
		_, err := a.service.New(ctx, a.params(r), options...)
		return err
	}, func(event gjson.Result, streamed bool) bool {
		switch kind := event.Get("type").Str; {
		case !streamed:
			response = event
		case kind == "error", event.Get("error").IsObject():
			problem = event
			return false
		case kind == "response.output_text.delta" && r.OnText != nil:
			r.OnText(event.Get("delta").Str)
		case kind == "response.output_item.done":
			items = append(items, event.Get("item"))
		case event.Get("response").IsObject():
			response = event.Get("response")
			return kind != "response.completed" && kind != "response.incomplete" && kind != "response.failed"
		}
		return true
	})
	if whole := response.Get("output").Array(); len(whole) >= len(items) { // some servers send the items only once
		items = whole
	}
	reply, ended := responsesReply(response, items)
	if problem.Exists() {
		return reply, ofResponse(http.StatusOK, nil, problem.Raw)
	}
	return reply, cmp.Or(err, ended)
}

func (a responsesAPI) params(r Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{
		Model: a.Model, Store: openai.Bool(false), Include: []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
	}
	if a.MaxTokens > 0 {
		params.MaxOutputTokens = openai.Int(int64(a.MaxTokens))
	}
	if r.System != "" {
		params.Instructions = openai.String(r.System)
	}
	for _, m := range r.Messages {
		for _, item := range responsesItems(m) {
			params.Input.OfInputItemList = append(params.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](jsonx.Must(item)))
		}
	}
	for _, tool := range r.Tools { // unless told otherwise, this API makes every property required
		params.Tools = append(params.Tools, param.Override[responses.ToolUnionParam](jsonx.Must(over(jsonx.Must(tool), object{"type": "function", "strict": false}))))
	}
	if r.Schema != nil {
		format := object{"type": "json_schema", "name": "answer", "schema": r.Schema, "strict": strict(r.Schema)}
		params.Text.Format = param.Override[responses.ResponseFormatTextConfigUnionParam](jsonx.Must(format))
	}
	return params
}

func responsesItems(m Message) (items []object) {
	switch {
	case m.Role == ToolResult:
		return []object{{"type": "function_call_output", "call_id": m.CallID, "output": m.resultText()}}
	case m.Role == User && len(m.Files) == 0:
		return []object{{"role": User, "content": m.Text}}
	case m.Role == User:
		return []object{{"role": User, "content": responsesContent(m)}}
	}
	for _, p := range m.fill() {
		switch {
		case p.Holds == holdsCall:
			items = append(items, over(p.Raw, object{"type": "function_call", "call_id": p.call.ID, "name": p.call.Name, "arguments": string(p.call.object())}))
		case p.Holds == holdsText && p.Raw == nil:
			items = append(items, object{"role": Assistant, "content": p.text})
		case p.Holds == holdsText:
			items = append(items, over(p.Raw, object{"type": "message", "role": Assistant, "content": []object{{"type": "output_text", "text": p.text, "annotations": []string{}}}}))
		default:
			items = append(items, over(p.Raw, object{}))
		}
	}
	return items
}

func responsesContent(m Message) (parts []object) {
	for _, f := range m.Files {
		switch {
		case f.Type != PDF:
			parts = append(parts, object{"type": "input_image", "image_url": f.link(), "detail": "auto"})
		case f.URL != "":
			parts = append(parts, object{"type": "input_file", "file_url": f.URL})
		default:
			parts = append(parts, object{"type": "input_file", "file_data": f.link(), "filename": cmp.Or(f.Name, defaultFileName)})
		}
	}
	if m.Text != "" {
		parts = append(parts, object{"type": "input_text", "text": m.Text})
	}
	return parts
}

func responsesReply(response gjson.Result, items []gjson.Result) (Reply, error) {
	count := func(path string) int { return int(max(response.Get("usage."+path).Int(), 0)) }
	reply := Reply{Model: response.Get("model").Str, Billed: response.Get("status").Exists(), Tokens: progress.Tokens{
		Input: count("input_tokens"), Output: count("output_tokens"),
		Cached: count("input_tokens_details.cached_tokens"), CacheWritten: count("input_tokens_details.cache_write_tokens"),
	}}
	reply.Reported = reply.Tokens.Input+reply.Tokens.Output > 0
	var text, refused strings.Builder
	var parts []Part
	reason := cmp.Or(response.Get("incomplete_details.reason").Str, response.Get("status").Str)
	final := slices.ContainsFunc(items, func(item gjson.Result) bool { return item.Get("phase").Str == "final_answer" })
	for _, item := range items {
		switch kind := item.Get("type").Str; {
		case kind == "message" && (!final || item.Get("phase").Str != "commentary"): // which is no part of an answer
			before := text.Len()
			for _, content := range item.Get("content").Array() {
				text.WriteString(content.Get(`text`).Str)
				refused.WriteString(content.Get("refusal").Str)
			}
			parts = append(parts, Part{Holds: holdsText, Bytes: text.Len() - before, Raw: unknown(item, "type", "role", "content")})
		case kind == "function_call":
			reply.Calls = append(reply.Calls, ToolCall{ID: item.Get("call_id").Str, Name: item.Get("name").Str, Args: item.Get("arguments").Str})
			parts = append(parts, Part{Holds: holdsCall, Raw: unknown(item, "type", "call_id", "name", "arguments")})
		default:
			parts = append(parts, Part{Raw: unknown(item)})
		}
		if reason == "completed" && item.Get("status").Str == "incomplete" {
			reason = "incomplete"
		}
	}
	reply.Text, reply.Native = text.String(), native(parts, reply.Calls)
	switch problem := response.Get("error"); {
	case problem.Type != gjson.Null:
		return reply, ofResponse(http.StatusOK, nil, string(jsonx.Must(object{"error": json.RawMessage(problem.Raw)})))
	case refused.Len() > 0:
		return reply, refusal(refused.String())
	}
	return reply, judgeEnding(reason, len(reply.Calls))
}
