package llmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tidwall/gjson"
)

func readAnthropic(r *Request) error {
	if r.Header.Get("Anthropic-Version") == "" || r.Body.Get("max_tokens").Int() < 1 {
		return errors.New("anthropic-version and max_tokens are required")
	}
	for _, tool := range r.Body.Get("tools").Array() {
		if tool.Get("input_schema.type").Str != "object" {
			return fmt.Errorf("bad tool %s", tool.Raw)
		}
		r.Tools = append(r.Tools, tool.Get("name").Str)
	}
	r.System = r.Body.Get("system.0.text").Str
	var ledger calls
	var problems error
	for i, m := range r.Body.Get("messages").Array() {
		role := m.Get("role").Str
		if role != []string{"user", "assistant"}[i%2] {
			return errors.New("roles must alternate, from user")
		}
		for _, block := range m.Get("content").Array() {
			problems = errors.Join(problems, readBlock(r, role, block, &ledger))
		}
		if role == "user" {
			problems = errors.Join(problems, ledger.answered())
		}
	}
	return errors.Join(problems, ledger.answered())
}

func readBlock(r *Request, role string, block gjson.Result, ledger *calls) error {
	switch kind := block.Get("type").Str; {
	case kind == "text" && strings.TrimSpace(block.Get("text").Str) != "":
		r.say(role, block.Get("text").Str)
	case kind == "image" || kind == "document":
		if (kind == "document") != (block.Get("source.media_type").Str == "application/pdf") && block.Get("source.type").Str != "url" {
			return fmt.Errorf("bad file %s", block.Raw)
		}
		r.Files = append(r.Files, strings.TrimSpace(block.Get("source.media_type").Str+" "+block.Get("source.data").Str+block.Get("source.url").Str))
	case kind == "thinking" && block.Get("signature").Str == sign(block.Get("thinking").Str):
	case kind == "tool_use" && !strings.Contains(block.Get("id").Str, ":"):
		return ledger.add(block.Get("id").Str, block.Get("input"))
	case kind == "tool_result" && block.Get("content.0.text").Str != "":
		text := block.Get("content.0.text").Str
		if block.Get("is_error").Bool() {
			text = "Error: " + text
		}
		r.Results = append(r.Results, text)
		return ledger.answer(block.Get("tool_use_id").Str)
	default:
		return fmt.Errorf("bad block %s", block.Raw)
	}
	return nil
}

func sign(thinking string) string { return fmt.Sprintf("%x", thinking) }

func writeAnthropic(w response, r Request, reply Reply) {
	stop := "end_turn"
	if len(reply.Calls) > 0 {
		stop = "tool_use"
	}
	stop = cmp.Or(reply.Stop, stop)
	usage := object{"input_tokens": InputTokens - CachedTokens, "cache_read_input_tokens": CachedTokens, "cache_creation_input_tokens": 0, "output_tokens": 1}
	message := object{"id": "msg_1", "type": "message", "role": "assistant", "model": r.Model, "content": []object{}, "stop_reason": nil, "usage": usage}
	if r.Body.Get("stream").Bool() {
		streamAnthropic(w, message, reply, stop)
		return
	}
	content := []object{}
	if reply.Thinking != "" {
		content = append(content, object{"type": "thinking", "thinking": reply.Thinking, "signature": sign(reply.Thinking)})
	}
	if reply.Text != "" {
		content = append(content, object{"type": "text", "text": reply.Text})
	}
	for _, call := range reply.Calls {
		content = append(content, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": json.RawMessage(call.Args)})
	}
	message["content"], message["stop_reason"], usage["output_tokens"] = content, stop, OutputTokens
	w.json(message)
}

func streamAnthropic(w response, message object, reply Reply, stop string) {
	send := func(kind string, fields object) {
		event := object{"type": kind}
		maps.Copy(event, fields)
		w.event(kind, event)
	}
	index := 0
	block := func(start object, deltas ...object) {
		send("content_block_start", object{"index": index, "content_block": start})
		for _, delta := range deltas {
			send("content_block_delta", object{"index": index, "delta": delta})
		}
		send("content_block_stop", object{"index": index})
		index++
	}
	deltas := func(kind, field, text string) (list []object) {
		for _, word := range words(text) {
			list = append(list, object{"type": kind, field: word})
		}
		return list
	}

	send("message_start", object{"message": message})
	send("ping", nil)
	if reply.Thinking != "" {
		signature := object{"type": "signature_delta", "signature": sign(reply.Thinking)}
		block(object{"type": "thinking", "thinking": "", "signature": ""}, append(deltas("thinking_delta", "thinking", reply.Thinking), signature)...)
	}
	if reply.Text != "" {
		block(object{"type": "text", "text": ""}, deltas("text_delta", "text", reply.Text)...)
	}
	if w.interrupted(reply, "error") {
		return
	}
	for _, call := range reply.Calls {
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, deltas("input_json_delta", "partial_json", call.Args)...)
	}
	send("message_delta", object{"delta": object{"stop_reason": stop, "stop_sequence": nil}, "usage": object{"output_tokens": OutputTokens}})
	send("message_stop", nil)
}
