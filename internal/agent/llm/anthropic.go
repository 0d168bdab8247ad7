package llm

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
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
		message = cmp.Or(message, &anthropic.Message{})
		if gjson.Get(message.RawJSON(), "type").Str == "error" { // a gateway's, under a 200
			return Reply{}, ofResponse(http.StatusOK, nil, message.RawJSON())
		}
		return anthropicReply(message)
	}

	stream := a.messages.NewStreaming(ctx, params, options...)
	defer stream.Close() //nolint:errcheck // only read
	var whole anthropic.Message
	var err error
	written := map[int64][]byte{} // the calls' arguments, for which the SDK puts {} if they are not JSON
	for err == nil && stream.Next() {
		event, reason := stream.Current(), whole.StopReason
		if whole.Accumulate(event) != nil {
			err = errBrokenOff
		}
		written[event.Index] = append(written[event.Index], event.Delta.PartialJSON...)
		if whole.StopReason = cmp.Or(whole.StopReason, reason); event.Delta.Text != "" { // a later delta may have only the usage
			r.OnText(event.Delta.Text)
		}
	}
	for i := range whole.Content {
		if args := written[int64(i)]; len(args) > 0 {
			whole.Content[i].Input = args
		}
	}
	reply, ended := anthropicReply(&whole)
	if err = cmp.Or(err, stream.Err()); err != nil && (whole.StopReason == "" || !lostConnection(err)) {
		return reply, err
	}
	return reply, ended
}

func (a anthropicAPI) params(r Request) anthropic.MessageNewParams {
	params := anthropic.MessageNewParams{Model: a.Model, MaxTokens: int64(cmp.Or(a.MaxTokens, defaultMaxTokens)), Messages: anthropicMessages(r.Messages)}
	for _, tool := range r.Tools {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description),
			InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Args),
		}})
	}
	if schema, enforced := anthropicFormat(r.Schema); enforced {
		params.OutputConfig.Format.Schema = over([]byte(schema), object{}) // its members stay text, and so keep their order
	} else if r.Schema != nil {
		r.System = schemaInWords(r.System, r.Schema)
	}
	if r.System != "" {
		params.System = []anthropic.TextBlockParam{{Text: r.System}}
	}
	return params
}

// anthropicMessages makes the roles alternate, from the user's. The results of one turn's calls must share a message.
func anthropicMessages(messages []Message) (params []anthropic.MessageParam) {
	if messages[0].Role == Assistant {
		messages = append([]Message{{Role: User, Text: "(The conversation begins.)"}}, messages...)
	}
	for i := 0; i < len(messages); {
		var blocks []anthropic.ContentBlockParamUnion
		assistant := messages[i].Role == Assistant
		for ; i < len(messages) && (messages[i].Role == Assistant) == assistant; i++ {
			blocks = append(blocks, anthropicBlocks(messages[i])...)
		}
		if assistant {
			params = append(params, anthropic.NewAssistantMessage(blocks...))
		} else {
			params = append(params, anthropic.NewUserMessage(blocks...))
		}
	}
	return params
}

func anthropicBlocks(m Message) (blocks []anthropic.ContentBlockParamUnion) {
	if m.Role == ToolResult {
		return []anthropic.ContentBlockParamUnion{anthropic.NewToolResultBlock(m.CallID, cmp.Or(m.Text, `""`), m.Failed)}
	}
	add := func(block any) {
		blocks = append(blocks, param.Override[anthropic.ContentBlockParamUnion](jsonx.Must(block)))
	}
	for _, raw := range m.Blocks {
		add(raw)
	}
	if m.Blocks != nil {
		return blocks
	}
	for _, f := range m.Files {
		add(anthropicFile(f))
	}
	for _, p := range m.fill() {
		switch {
		case p.Holds == holdsCall:
			add(over(p.Raw, object{"type": "tool_use", "id": p.call.ID, "name": p.call.Name, "input": p.call.object()}))
		case p.Holds != holdsText:
			add(p.Raw)
		case strings.TrimSpace(p.text) != "": // the API refuses a blank block
			blocks = append(blocks, anthropic.NewTextBlock(p.text))
		}
	}
	return blocks
}

func anthropicFile(f File) object {
	block := object{"type": "image", "source": object{"type": "url", "url": f.URL}}
	if f.URL == "" {
		block["source"] = object{"type": "base64", "media_type": f.Type, "data": base64.StdEncoding.EncodeToString(f.Data)}
	}
	if f.Type == PDF {
		if block["type"] = "document"; f.Name != "" {
			block["title"] = f.Name
		}
	}
	return block
}

func anthropicReply(message *anthropic.Message) (Reply, error) {
	usage := message.Usage
	reply := Reply{Model: message.Model, Billed: message.ID != "", Tokens: progress.Tokens{
		Input: int(usage.InputTokens + usage.CacheCreationInputTokens + usage.CacheReadInputTokens), Output: int(usage.OutputTokens),
		Cached: int(usage.CacheReadInputTokens), CacheWritten: int(usage.CacheCreationInputTokens),
	}}
	// A stream gives the input's tokens at its start, and the output's with its reason.
	reply.Reported = message.StopReason != "" && reply.Tokens.Input+reply.Tokens.Output > 0
	var text strings.Builder
	var parts []Part
	for _, block := range message.Content {
		switch raw := gjson.Parse(block.RawJSON()); block.Type {
		case "text":
			text.WriteString(block.Text)
			parts = append(parts, Part{Holds: holdsText, Bytes: len(block.Text)})
		case "tool_use":
			reply.Calls = append(reply.Calls, ToolCall{ID: block.ID, Name: block.Name, Args: string(block.Input)})
			parts = append(parts, Part{Holds: holdsCall, Raw: unknown(raw, "type", "id", "name", "input", "caller")})
		default:
			parts = append(parts, Part{Raw: unknown(raw)})
		}
	}
	reply.Text, reply.Native = text.String(), native(parts, reply.Calls)
	switch message.StopReason {
	case anthropic.StopReasonRefusal:
		return reply, refusal(cmp.Or(message.StopDetails.Explanation, "no reason given"))
	case anthropic.StopReasonSchemaEnforcementFailed:
		reply.Misfit, reply.Calls = true, nil
		return reply, nil
	}
	return reply, judgeEnding(string(message.StopReason), len(reply.Calls))
}
