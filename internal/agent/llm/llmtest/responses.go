package llmtest

import (
	"errors"
	"fmt"
	"maps"

	"github.com/tidwall/gjson"
)

func readResponses(r *Request) error {
	for _, tool := range r.Body.Get("tools").Array() {
		if tool.Get("type").Str != "function" || tool.Get("parameters.type").Str != "object" || !tool.Get("strict").Exists() {
			return fmt.Errorf("bad tool %s", tool.Raw)
		}
		r.Tools = append(r.Tools, tool.Get("name").Str)
	}
	r.System = r.Body.Get("instructions").Str
	var ledger calls
	var problems error
	for _, item := range r.Body.Get("input").Array() {
		switch kind := item.Get("type").Str; {
		case kind == "reasoning" && item.Get("encrypted_content").Str == sign(item.Get("summary.0.text").Str):
		case kind == "function_call":
			problems = errors.Join(problems, ledger.add(item.Get("call_id").Str, gjson.Parse(item.Get("arguments").Str)))
		case kind == "function_call_output":
			problems = errors.Join(problems, ledger.answer(item.Get("call_id").Str))
			r.Results = append(r.Results, item.Get("output").Str)
		case kind == "" || kind == "message":
			problems = errors.Join(problems, ledger.answered(), readContent(r, item.Get("role").Str, item.Get("content")))
		default:
			return fmt.Errorf("bad item %s", item.Raw)
		}
	}
	return errors.Join(problems, ledger.answered())
}

func readContent(r *Request, role string, content gjson.Result) error {
	if content.Type == gjson.String {
		r.say(role, content.Str)
		return nil
	}
	for _, part := range content.Array() {
		switch role + " " + part.Get("type").Str {
		case "user input_text", "assistant output_text":
			r.say(role, part.Get("text").Str)
		case "user input_image", "user input_file":
			r.addFile(part.Get("image_url").Str + part.Get("file_url").Str + part.Get("file_data").Str)
		default:
			return fmt.Errorf("bad content %s", part.Raw)
		}
	}
	return nil
}

func writeResponses(w response, r Request, reply Reply) {
	output := []object{}
	if reply.Thinking != "" {
		summary := []object{{"type": "summary_text", "text": reply.Thinking}}
		output = append(output, object{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": sign(reply.Thinking)})
	}
	if reply.Text != "" {
		content := []object{{"type": "output_text", "text": reply.Text, "annotations": []string{}}}
		output = append(output, object{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
	}
	for _, call := range reply.Calls {
		output = append(output, object{"type": "function_call", "id": "fc_" + call.ID, "call_id": call.ID, "name": call.Name, "arguments": call.Args, "status": "completed"})
	}
	begun := object{"id": "resp_1", "object": "response", "model": r.Model, "status": "in_progress", "error": nil, "output": []object{}}
	whole := maps.Clone(begun)
	whole["status"], whole["output"] = "completed", output
	whole["usage"] = object{"input_tokens": InputTokens, "input_tokens_details": object{"cached_tokens": CachedTokens}, "output_tokens": OutputTokens}
	if reply.Stop != "" {
		whole["status"], whole["incomplete_details"] = "incomplete", object{"reason": reply.Stop}
	}
	if !r.Body.Get("stream").Bool() {
		w.json(whole)
		return
	}
	send := func(kind, field string, value any) { w.event(kind, object{"type": kind, field: value}) }
	send("response.created", "response", begun)
	for _, word := range words(reply.Text) {
		send("response.output_text.delta", "delta", word)
	}
	if w.interrupted(reply, "error") {
		return
	}
	for _, item := range output {
		send("response.output_item.done", "item", item)
	}
	send(fmt.Sprint("response.", whole["status"]), "response", whole)
}
