package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	// defaultMaxTokens is for this API alone, which requires a value.
	defaultMaxTokens = 8192
	// noTimeout leaves time to the node's limit. Without a timeout of its own,
	// the SDK refuses a large max_tokens unless the call streams.
	noTimeout = 24 * time.Hour
)

type anthropicAPI struct {
	Config
	messages anthropic.MessageService
}

func newAnthropic(c Config) anthropicAPI {
	options := []option.RequestOption{
		option.WithMaxRetries(0), option.WithEnvironmentProduction(),
		option.WithRequestTimeout(noTimeout), option.WithStreamIdleTimeout(0),
		option.WithoutOpenTelemetry(), // its spans would quote errors before keys are taken out
	}
	if c.URL != "" {
		options = append(options, option.WithBaseURL(c.URL))
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	for name, value := range c.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	// Not NewClient, which would add the environment's credentials, URL and headers.
	return anthropicAPI{c, anthropic.NewMessageService(options...)}
}

func (a anthropicAPI) send(ctx context.Context, r Request) (Reply, error) {
	params, options := a.params(r), []option.RequestOption{option.WithHTTPClient(transport{r.Limit})}
	for _, path := range a.paramsFor(r) {
		options = append(options, option.WithJSONSet(path, a.Params[path]))
	}
	if r.OnText == nil {
		message, err := a.messages.New(ctx, params, options...)
		if err != nil {
			return Reply{}, err
		}
		return anthropicReply(cmp.Or(message, &anthropic.Message{}))
	}

	stream := a.messages.NewStreaming(ctx, params, options...)
	defer stream.Close() //nolint:errcheck // only read
	var whole anthropic.Message
	for stream.Next() {
		event := stream.Current()
		if err := whole.Accumulate(event); err != nil {
			return Reply{}, errBrokenOff
		}
		if event.Delta.Text != "" {
			r.OnText(event.Delta.Text)
		}
	}
	if err := stream.Err(); err != nil {
		return Reply{}, err
	}
	return anthropicReply(&whole)
}

func (a anthropicAPI) params(r Request) anthropic.MessageNewParams {
	params := anthropic.MessageNewParams{Model: a.Model, MaxTokens: int64(cmp.Or(a.MaxTokens, defaultMaxTokens))}
	if r.System != "" {
		params.System = []anthropic.TextBlockParam{{Text: r.System}}
	}
	for i, m := range r.Messages {
		switch blocks := anthropicBlocks(m); {
		case m.Role == Assistant:
			params.Messages = append(params.Messages, anthropic.NewAssistantMessage(blocks...))
		case i > 0 && r.Messages[i-1].Role != Assistant:
			// The results of one turn's calls must share a message.
			last := params.Messages[len(params.Messages)-1].OfUser
			last.Content = append(last.Content, blocks...)
		default:
			params.Messages = append(params.Messages, anthropic.NewUserMessage(blocks...))
		}
	}
	for _, tool := range r.Tools {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description),
			InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Args),
		}})
	}
	if r.Schema != nil {
		params.OutputConfig.Format.Schema = anthropicSchema(r.Schema)
	}
	return params
}

// anthropicSchema lets the SDK move the keywords that this API refuses, such as
// maximum, into descriptions. The answer is still checked against all of them.
func anthropicSchema(text json.RawMessage) map[string]any {
	var schema map[string]any
	_ = json.Unmarshal(text, &schema) // it has been compiled, as an object
	if fitted, _ := anthropic.BetaJSONSchemaOutputFormat(schema).Schema.(map[string]any); fitted != nil {
		return fitted
	}
	return schema // the SDK cannot read a list of types, which the API can
}

func anthropicBlocks(m Message) []anthropic.ContentBlockParamUnion {
	if m.Role == ToolResult {
		return []anthropic.ContentBlockParamUnion{anthropic.NewToolResultBlock(m.CallID, m.Text, m.Failed)}
	}
	var blocks []anthropic.ContentBlockParamUnion
	if m.Blocks != nil {
		for _, raw := range m.Blocks {
			blocks = append(blocks, param.Override[anthropic.ContentBlockParamUnion](raw))
		}
		return blocks
	}
	if strings.TrimSpace(m.Text) != "" { // the API refuses a blank block
		blocks = append(blocks, anthropic.NewTextBlock(m.Text))
	}
	for _, call := range m.Calls {
		blocks = append(blocks, anthropic.NewToolUseBlock(call.ID, call.object(), call.Name))
	}
	return blocks
}

func anthropicReply(message *anthropic.Message) (Reply, error) {
	switch message.StopReason {
	case "", anthropic.StopReasonPauseTurn: // the SDK takes a stream that just stops for a complete one
		return Reply{}, errBrokenOff
	case anthropic.StopReasonMaxTokens:
		return Reply{}, errMaxTokens
	case anthropic.StopReasonRefusal:
		return Reply{}, refusal(cmp.Or(message.StopDetails.Explanation, "no reason given"))
	case anthropic.StopReasonModelContextWindowExceeded:
		return Reply{}, failure.New(failure.Wedged, tooLong)
	case anthropic.StopReasonSchemaEnforcementFailed:
		return Reply{}, failure.New(failure.Invalid, "the model's answer does not fit the schema")
	}
	usage := message.Usage
	reply := Reply{
		Model: message.Model, OutputTokens: int(usage.OutputTokens),
		InputTokens: int(usage.InputTokens + usage.CacheCreationInputTokens + usage.CacheReadInputTokens),
	}
	var text strings.Builder
	thought := false
	for _, block := range message.Content {
		switch block.Type {
		case "text":
			text.WriteString(block.Text)
		case "tool_use":
			reply.Calls = append(reply.Calls, ToolCall{ID: block.ID, Name: block.Name, Args: string(block.Input)})
		case "thinking", "redacted_thinking":
			thought = true
		}
	}
	reply.Text = text.String()
	if thought && len(reply.Calls) > 0 {
		for _, block := range message.Content {
			raw, err := jsonx.Compact([]byte(block.RawJSON()))
			if err != nil {
				return Reply{}, errBrokenOff
			}
			reply.Blocks = append(reply.Blocks, raw)
		}
	}
	return reply, nil
}
