package llmtest

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

func readOpenAI(r *Request) error {
	for _, tool := range r.Body.Get("tools").Array() {
		if tool.Get("type").Str != "function" || tool.Get("function.parameters.type").Str != "object" {
			return fmt.Errorf("bad tool %s", tool.Raw)
		}
		r.Tools = append(r.Tools, tool.Get("function.name").Str)
	}
	if r.Tools == nil && r.Body.Get("parallel_tool_calls").Exists() {
		return errors.New("parallel_tool_calls needs tools")
	}
	var ledger calls
	var problems error
	for _, m := range r.Body.Get("messages").Array() {
		switch text := m.Get("content").Str; m.Get("role").Str {
		case "system":
			r.System = text
		case "user":
			for _, part := range m.Get("content").Array() {
				switch part.Get("type").Str {
				case "image_url":
					r.addFile(part.Get("image_url.url").Str)
				case "file":
					r.addFile(part.Get("file.file_data").Str)
				case "text":
					text = part.Get("text").Str
				}
			}
			r.say("user", text)
			problems = errors.Join(problems, ledger.answered())
		case "assistant":
			if text != "" {
				r.say("assistant", text)
			}
			problems = errors.Join(problems, ledger.answered())
			for _, call := range m.Get("tool_calls").Array() {
				problems = errors.Join(problems, ledger.add(call.Get("id").Str, gjson.Parse(call.Get("function.arguments").Str)))
			}
		case "tool":
			problems = errors.Join(problems, ledger.answer(m.Get("tool_call_id").Str))
			r.Results = append(r.Results, text)
		default:
			return fmt.Errorf("bad message %s", m.Raw)
		}
	}
	return errors.Join(problems, ledger.answered())
}

func writeOpenAI(w response, r Request, reply Reply) {
	finish := "stop"
	var toolCalls []object
	for _, call := range reply.Calls {
		finish = "tool_calls"
		toolCalls = append(toolCalls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
	}
	finish = cmp.Or(reply.Stop, finish)
	usage := object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": CachedTokens}}
	envelope := func(kind string, usage object, choices ...object) object {
		return object{"id": "chatcmpl-1", "object": kind, "created": 1, "model": r.Model, "usage": usage, "choices": append([]object{}, choices...)}
	}
	if !r.Body.Get("stream").Bool() {
		message := object{"role": "assistant", "content": reply.Text, "refusal": nil, "tool_calls": toolCalls}
		if reply.Thinking != "" {
			message["reasoning_content"] = reply.Thinking
		}
		w.json(envelope("chat.completion", usage, object{"index": 0, "finish_reason": finish, "message": message}))
		return
	}

	send := func(delta object, finish any) {
		w.event("", envelope("chat.completion.chunk", nil, object{"index": 0, "delta": delta, "finish_reason": finish}))
	}
	send(object{"role": "assistant", "content": ""}, nil)
	for _, word := range words(reply.Thinking) {
		send(object{"reasoning_content": word}, nil)
	}
	for _, word := range words(reply.Text) {
		send(object{"content": word}, nil)
	}
	if w.interrupted(reply, "") {
		return
	}
	for i, call := range reply.Calls {
		send(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}}, nil)
		for _, part := range words(call.Args) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": part}}}}, nil)
		}
	}
	send(object{}, finish)
	if r.Body.Get("stream_options.include_usage").Bool() {
		w.event("", envelope("chat.completion.chunk", usage))
	}
	w.event("", "[DONE]")
}
