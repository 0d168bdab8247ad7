package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// openAI speaks Chat Completions, which is the part that other servers imitate.
type openAI struct {
	Config
	chat openai.ChatCompletionService
}

func newOpenAI(c Config) openAI {
	options := []option.RequestOption{option.WithMaxRetries(0), option.WithEnvironmentProduction()}
	if c.URL != "" {
		options = append(options, option.WithBaseURL(c.URL))
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	for name, value := range c.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	// Not NewClient, which would add the environment's key, URL and headers.
	return openAI{c, openai.NewChatCompletionService(options...)}
}

func (o openAI) send(ctx context.Context, r Request) (Reply, error) {
	params, options := o.params(r), []option.RequestOption{option.WithHTTPClient(transport{r.Limit})}
	for _, path := range o.paramsFor(r) {
		options = append(options, option.WithJSONSet(path, o.Params[path]))
	}
	if r.OnText == nil {
		completion, err := o.chat.New(ctx, params, options...)
		if err != nil {
			return Reply{}, err
		}
		return openAIReply(cmp.Or(completion, &openai.ChatCompletion{}))
	}

	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := o.chat.NewStreaming(ctx, params, options...)
	defer stream.Close() //nolint:errcheck // only read
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		chunk := stream.Current()
		chunk.ID = "one" // the accumulator refuses chunks whose ids differ, as some servers' do
		if !whole.AddChunk(chunk) {
			return Reply{}, errBrokenOff
		}
		if len(chunk.Choices) > 0 && chunk.Choices[0].Delta.Content != "" {
			r.OnText(chunk.Choices[0].Delta.Content)
		}
		if chunk.JSON.Usage.Valid() {
			whole.Usage = chunk.Usage // a running total, which the accumulator would add up
		}
	}
	if err := stream.Err(); err != nil {
		return Reply{}, err
	}
	// The SDK takes a stream that just stops for a complete one.
	if len(whole.Choices) == 0 || whole.Choices[0].FinishReason == "" {
		return Reply{}, errBrokenOff
	}
	return openAIReply(&whole.ChatCompletion)
}

func (o openAI) params(r Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: o.Model}
	if o.MaxTokens > 0 {
		params.MaxCompletionTokens = openai.Int(int64(o.MaxTokens))
	}
	if r.System != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(r.System))
	}
	for _, m := range r.Messages {
		params.Messages = append(params.Messages, openAIMessage(m))
	}
	for _, tool := range r.Tools {
		// As text, because the SDK's map would shuffle the schema's properties.
		function := jsonx.Must(map[string]any{"name": tool.Name, "description": tool.Description, "parameters": tool.Args})
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(param.Override[openai.FunctionDefinitionParam](function)))
	}
	if r.Schema != nil {
		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: r.Schema, Strict: openai.Bool(strict(r.Schema))},
		}
	}
	return params
}

func openAIMessage(m Message) openai.ChatCompletionMessageParamUnion {
	switch {
	case m.Role == User:
		return openai.UserMessage(m.Text)
	case m.Role == ToolResult && m.Failed:
		return openai.ToolMessage("Error: "+m.Text, m.CallID) // this API has no flag for it
	case m.Role == ToolResult:
		return openai.ToolMessage(m.Text, m.CallID)
	}
	var assistant openai.ChatCompletionAssistantMessageParam
	if m.Text != "" {
		assistant.Content.OfString = openai.String(m.Text)
	}
	for _, call := range m.Calls {
		assistant.ToolCalls = append(assistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       call.ID,
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: string(call.object())},
			},
		})
	}
	return openai.ChatCompletionMessageParamUnion{OfAssistant: &assistant}
}

func openAIReply(completion *openai.ChatCompletion) (Reply, error) {
	if len(completion.Choices) == 0 {
		if raw := completion.RawJSON(); gjson.Get(raw, "error").Exists() { // a gateway's failure under a 200
			return Reply{}, ofResponse(http.StatusOK, nil, raw)
		}
		return Reply{}, errBrokenOff
	}
	choice := completion.Choices[0]
	switch {
	case choice.FinishReason == "length":
		return Reply{}, errMaxTokens
	case choice.FinishReason == "content_filter", choice.Message.Refusal != "":
		return Reply{}, refusal(cmp.Or(choice.Message.Refusal, choice.FinishReason))
	}
	reply := Reply{
		Message: Message{Text: choice.Message.Content}, Model: completion.Model,
		InputTokens: int(completion.Usage.PromptTokens), OutputTokens: int(completion.Usage.CompletionTokens),
	}
	for _, call := range choice.Message.ToolCalls {
		reply.Calls = append(reply.Calls, ToolCall{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
	}
	return reply, nil
}

// strict reports whether a schema surely lies within what OpenAI's strict mode
// takes. That mode guarantees the answer's form, and refuses any other schema.
func strict(schema json.RawMessage) bool {
	s := gjson.ParseBytes(schema)
	for keyword := range s.Map() {
		if !slices.Contains([]string{"type", "properties", "required", "additionalProperties", "items", "enum", "description"}, keyword) {
			return false
		}
	}
	switch s.Get("type").Str {
	case "string", "number", "integer", "boolean":
		return true
	case "array":
		return strict([]byte(s.Get("items").Raw))
	case "object":
		properties := s.Get("properties").Map()
		for _, name := range s.Get("required").Array() {
			if !strict([]byte(properties[name.Str].Raw)) {
				return false
			}
		}
		return len(properties) > 0 && len(s.Get("required").Array()) == len(properties) &&
			s.Get("additionalProperties").Raw == "false"
	}
	return false
}
