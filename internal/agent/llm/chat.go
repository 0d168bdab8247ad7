package llm

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// chatAPI speaks OpenAI's Chat Completions, which is the part that other servers imitate.
type chatAPI struct {
	Config
	service openai.ChatCompletionService
}

func newChat(c Config) chatAPI {
	return chatAPI{c, openai.NewChatCompletionService(c.openAIOptions()...)}
}

// defaultFileName is for a PDF with none, since OpenAI requires one.
const defaultFileName = "document.pdf"

func (a chatAPI) send(ctx context.Context, r Request) (Reply, error) {
	linksPDF := func(m Message) bool {
		return slices.ContainsFunc(m.Files, func(f File) bool { return f.Type == PDF && f.URL != "" })
	}
	if a.URL == "" && slices.ContainsFunc(r.Messages, linksPDF) { // some other servers do fetch it
		return Reply{}, &failure.Error{Class: failure.Invalid, Outcome: failure.DidNotHappen, Message: "OpenAI's Chat Completions takes no PDF by its URL; give its data, or use the API " + OpenAIResponses}
	}
	whole := completion{onText: r.OnText}
	err := a.openAIExchange(r, func(options ...option.RequestOption) error {
		_, err := a.service.New(ctx, a.params(r), options...)
		return err
	}, whole.add)
	reply, ended := whole.reply()
	if err != nil && (whole.reason == "" || !lostConnection(err)) { // after the reason, only the usage can be missing
		return reply, err
	}
	return reply, ended
}

func lostConnection(err error) bool { return failure.Classify(err).Class == failure.Transient }

func (a chatAPI) params(r Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: a.Model}
	if a.MaxTokens > 0 {
		params.MaxCompletionTokens = openai.Int(int64(a.MaxTokens))
	}
	if r.OnText != nil {
		params.StreamOptions.IncludeUsage = openai.Bool(true)
	}
	if r.System != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(r.System))
	}
	for _, m := range r.Messages {
		params.Messages = append(params.Messages, chatMessage(m))
	}
	for _, tool := range r.Tools {
		// As text, because the SDK's map would shuffle the schema's properties.
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(param.Override[openai.FunctionDefinitionParam](jsonx.Must(tool))))
	}
	if r.Schema != nil {
		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: r.Schema, Strict: openai.Bool(strict(r.Schema))},
		}
	}
	return params
}

func chatMessage(m Message) openai.ChatCompletionMessageParamUnion {
	switch {
	case m.Role == ToolResult:
		return openai.ToolMessage(m.resultText(), m.CallID)
	case m.Role == User && len(m.Files) == 0:
		return openai.UserMessage(m.Text)
	case m.Role == User:
		return openai.UserMessage(chatContent(m))
	}
	message, calls := object{"role": Assistant}, []object(nil)
	if m.Text != "" {
		message["content"] = m.Text
	}
	for _, p := range m.fill() {
		if p.Holds != holdsCall {
			over(p.Raw, message)
			continue
		}
		calls = append(calls, over(p.Raw, object{"id": p.call.ID, "type": "function", "function": object{"name": p.call.Name, "arguments": string(p.call.object())}}))
		message["tool_calls"] = calls
	}
	return param.Override[openai.ChatCompletionMessageParamUnion](jsonx.Must(message))
}

func chatContent(m Message) (parts []openai.ChatCompletionContentPartUnionParam) {
	for _, f := range m.Files {
		if f.Type == PDF {
			parts = append(parts, openai.FileContentPart(openai.ChatCompletionContentPartFileFileParam{
				FileData: openai.String(f.link()), Filename: openai.String(cmp.Or(f.Name, defaultFileName)),
			}))
		} else {
			parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: f.link()}))
		}
	}
	if m.Text != "" {
		parts = append(parts, openai.TextContentPart(m.Text))
	}
	return parts
}

// reply returns what has been gathered, and why that is not a complete reply.
func (c *completion) reply() (Reply, error) {
	reply := Reply{Message: Message{Text: c.text.String()}, Model: c.model, Billed: c.began}
	reply.Tokens, reply.Reported = chatTokens(c.usage)
	parts := []Part{{Holds: holdsText, Bytes: len(reply.Text), Raw: c.extra.raw()}}
	for _, call := range c.calls {
		next := ToolCall{ID: call.id, Name: call.name, Args: call.args.String()}
		repeats := func(had ToolCall) bool {
			return had.ID == next.ID && had.Name == next.Name && jsonx.Same(had.Args, next.Args)
		}
		if next.ID != "" && slices.ContainsFunc(reply.Calls, repeats) { // some servers end a stream with the whole call again
			continue
		}
		reply.Calls = append(reply.Calls, next)
		parts = append(parts, Part{Holds: holdsCall, Raw: call.extra.raw()})
	}
	reply.Native = native(parts, reply.Calls)
	switch refused := c.refusal.String(); {
	case c.problem != "": // a failure under a 200
		return reply, ofResponse(http.StatusOK, nil, c.problem)
	case refused != "":
		return reply, refusal(refused)
	}
	return reply, judgeEnding(c.reason, len(reply.Calls))
}

func chatTokens(usage gjson.Result) (t progress.Tokens, reported bool) {
	count := func(path string) int { return int(max(usage.Get(path).Int(), 0)) }
	t.Input = count("prompt_tokens")
	t.Output = max(count("completion_tokens"), count("total_tokens")-t.Input) // Gemini and xAI count reasoning only in the total
	t.Cached = cmp.Or(count("prompt_tokens_details.cached_tokens"), count("prompt_cache_hit_tokens"), count("cached_tokens"))
	t.CacheWritten = cmp.Or(count("prompt_tokens_details.cache_write_tokens"), count("cache_creation_input_tokens"))
	return t, t.Input+t.Output > 0
}
