package llm

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// completion gathers a reply of Chat Completions from its chunks. A reply that is not streamed is one chunk.
type completion struct {
	onText func(string) // or nil

	began                  bool
	model, reason, problem string
	usage                  gjson.Result
	text, refusal          fragments
	calls                  []*chatCall
	extra                  members
}

type chatCall struct {
	index    gjson.Result
	id, name string
	args     fragments
	pieces   int // that the arguments came in
	extra    members
}

// add takes a chunk, and reports whether more may follow.
func (c *completion) add(chunk gjson.Result, streamed bool) bool {
	if chunk.IsArray() { // as Gemini wraps an error
		chunk = chunk.Get("0")
	}
	choice := chunk.Get("choices.0")
	c.began = c.began || choice.Exists()
	c.model = cmp.Or(chunk.Get("model").Str, c.model)
	if c.reason == "" || judgeEnding(c.reason, 1) == nil { // no later chunk makes a reply whole again
		c.reason = cmp.Or(choice.Get("finish_reason").Str, c.reason)
	}
	if own := choice.Get("native_finish_reason").Str; cutOffBy(own) != nil && judgeEnding(c.reason, 1) == nil { // OpenRouter may call that a stop
		c.reason = own
	}
	for _, usage := range []gjson.Result{chunk.Get("x_groq.usage"), choice.Get("usage"), chunk.Get("usage")} {
		if _, reported := chatTokens(usage); reported { // a running total, where there are several
			c.usage = usage
		}
	}
	if chunk.Get("object").Str == "error" { // vLLM's
		c.problem = chunk.Raw
		return false
	}
	for _, holder := range []gjson.Result{choice, chunk, chunk.Get("x_groq")} {
		if problem := holder.Get("error"); problem.IsObject() && len(problem.Map()) > 0 || problem.Str != "" {
			c.problem = `{"error":` + problem.Raw + `}`
			return false
		}
	}
	if streamed {
		c.addMessage(choice.Get("delta"), true)
	} else {
		c.addMessage(choice.Get("message"), false)
	}
	return true
}

func (c *completion) addMessage(m gjson.Result, streamed bool) {
	texts := []gjson.Result{m.Get("content")}
	if texts[0].IsArray() { // Mistral's, with its thinking among them
		texts = texts[0].Get(`#(type=="text")#.text`).Array()
	}
	for _, text := range texts {
		if shown := c.text.add(text); shown != "" && c.onText != nil {
			c.onText(shown)
		}
	}
	c.refusal.add(m.Get("refusal"))
	c.extra.add(unknown(m, "role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "index"), streamed)
	for _, delta := range m.Get("tool_calls").Array() {
		c.addCall(delta, streamed)
	}
}

func (c *completion) addCall(delta gjson.Result, streamed bool) {
	id, name, args := delta.Get("id").Str, delta.Get("function.name").Str, delta.Get("function.arguments")
	if args.IsObject() { // some servers leave the quotes out
		args = gjson.ParseBytes(jsonx.Must(args.Raw))
	}
	var call *chatCall
	if streamed {
		call = c.continued(delta.Get("index"), id, name)
	}
	// Arguments that begin when the call's own are whole are another call's, unless they replace or repeat those.
	if call != nil && strings.HasPrefix(strings.TrimSpace(args.Str), "{") && call.args.whole() {
		switch had := call.args.String(); {
		case jsonx.Same(had, args.Str) && call.pieces > 1, had == "{}" && (id != "" || name == ""):
			call.args = fragments{}
		default:
			name, call = cmp.Or(name, call.name), nil
		}
	}
	if call == nil {
		call = &chatCall{index: delta.Get("index")}
		c.calls = append(c.calls, call)
	}
	if call.id = cmp.Or(call.id, id); name != call.name { // a name may come in parts, or in every chunk
		call.name += name
	}
	if call.args.add(args) != "" {
		call.pieces++
	}
	call.extra.add(unknown(delta, "index", "id", "type", "function"), streamed)
}

// continued returns the call that a delta goes on with, or nil if it begins one. Gemini gives its calls no index, or all the same.
func (c *completion) continued(index gjson.Result, id, name string) *chatCall {
	indexed := index.Type == gjson.Number
	for _, call := range slices.Backward(c.calls) {
		if indexed && index.Raw != call.index.Raw || !indexed && id != "" && id != call.id {
			continue
		}
		begins := name != "" && call.name != "" &&
			(id != "" && call.id != "" && id != call.id || name != call.name && call.args.whole() || !indexed && id == "" && call.pieces == 0)
		if begins {
			return nil
		}
		return call
	}
	if id == "" && name == "" && len(c.calls) > 0 {
		return c.calls[len(c.calls)-1]
	}
	return nil
}

// fragments joins JSON strings as they are written, since a server may cut one between the two escapes of a character.
type fragments struct {
	escaped []byte
	given   int // of escaped, so far
}

// add returns the text that is new, and whole.
func (f *fragments) add(text gjson.Result) string {
	if text.Type != gjson.String {
		return ""
	}
	f.escaped = append(f.escaped, text.Raw[1:len(text.Raw)-1]...)
	const escape = len(`\ud83d`)
	end := len(f.escaped)
	if end-f.given >= escape && strings.HasSuffix(text.Str, "\uFFFD") && strings.EqualFold(string(f.escaped[end-escape:end-3]), `\ud`) {
		end -= escape
	}
	added := unescape(f.escaped[f.given:end])
	f.given = end
	return added
}

func (f *fragments) String() string { return unescape(f.escaped) }

func (f *fragments) whole() bool {
	return strings.HasSuffix(strings.TrimSpace(string(f.escaped[max(len(f.escaped)-8, 0):])), "}") && gjson.Valid(f.String())
}

func unescape(escaped []byte) string { return gjson.Parse(`"` + string(escaped) + `"`).Str }

// members gathers an object whose members may come in parts. Texts and lists of reasoning are joined.
// Any other member is replaced.
type members struct {
	names  []string
	values map[string]*member
}

type member struct {
	text  fragments
	items []*members // of a list of objects
	raw   string     // of anything else
}

func (m *members) add(raw json.RawMessage, streamed bool) {
	for name, value := range gjson.ParseBytes(raw).ForEach {
		v := m.values[name.Str]
		if v == nil {
			if v = new(member); m.values == nil {
				m.values = map[string]*member{}
			}
			m.names, m.values[name.Str] = append(m.names, name.Str), v
		}
		grows := name.Str == "text" || name.Str == "summary" || strings.Contains(name.Str, "reasoning") || strings.Contains(name.Str, "thinking")
		switch {
		case grows && value.Type == gjson.String:
			v.text.add(value)
		case streamed && grows && value.IsArray() && value.Get("0").IsObject():
			for _, item := range value.Array() {
				v.addItem(item)
			}
		case v.raw == "" || value.Raw != `""` && value.Raw != "null":
			v.raw = value.Raw
		}
	}
}

// addItem joins the parts of one block of reasoning, as OpenRouter and LiteLLM stream it. Its signature comes last and covers them all.
func (v *member) addItem(item gjson.Result) {
	last := func(name string) string {
		if had := v.items[len(v.items)-1].values[name]; had != nil {
			return had.raw
		}
		return ""
	}
	if len(v.items) == 0 || last("type") != item.Get("type").Raw || last("index") != item.Get("index").Raw ||
		gjson.Parse(last("signature")).Str != "" || item.Get("data").Exists() {
		v.items = append(v.items, &members{})
	}
	v.items[len(v.items)-1].add([]byte(item.Raw), true)
}

// raw returns nil for an object with no members.
func (m *members) raw() json.RawMessage {
	if len(m.names) == 0 {
		return nil
	}
	var all []string
	for _, name := range m.names {
		v := m.values[name]
		value := cmp.Or(v.raw, `""`)
		if len(v.text.escaped) > 0 {
			value = string(jsonx.Must(v.text.String()))
		} else if v.items != nil {
			var items []string
			for _, item := range v.items {
				items = append(items, cmp.Or(string(item.raw()), "{}"))
			}
			value = "[" + strings.Join(items, ",") + "]"
		}
		all = append(all, string(jsonx.Must(name))+":"+value)
	}
	return json.RawMessage("{" + strings.Join(all, ",") + "}")
}
