package llm

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// Native is what a reply had beside its text and its calls, such as reasoning and its signatures. It goes back to
// that provider alone. It holds no copy of the text or the calls, so an edit of a message cannot be undone by it.
// This is a stored format, in users' states too: add to it, never change it.
type Native struct {
	From  Origin `json:"from"`
	Parts []Part `json:"parts,omitempty"`
}

// Part is one block or item of a reply, or the members of one that Cairn does not know.
type Part struct {
	Holds string          `json:"holds,omitempty"` // holdsText or holdsCall, which are then left out of Raw
	Bytes int             `json:"bytes,omitempty"` // of that text
	Raw   json.RawMessage `json:"raw,omitempty"`
}

const (
	holdsText = "text"
	holdsCall = "call"
)

// native returns nil for a reply that says the same without it. One with ids that only its own provider takes must name that.
func native(parts []Part, calls []ToolCall) *Native {
	if slices.ContainsFunc(parts, func(p Part) bool { return p.Raw != nil }) {
		return &Native{Parts: parts}
	} else if slices.ContainsFunc(calls, func(c ToolCall) bool { return c.ID != "" && !portableID.MatchString(c.ID) }) {
		return &Native{}
	}
	return nil
}

// filled is a Part with its text or its call.
type filled struct {
	Part
	text string
	call ToolCall
}

// fill lays an assistant's message out as its provider had it, as far as the message still fits that.
func (m Message) fill() (parts []filled) {
	text, calls := m.Text, m.Calls
	var layout []Part
	if m.Native != nil {
		layout = m.Native.Parts
	}
	unedited := 0
	for _, p := range layout {
		unedited += max(min(p.Bytes, len(text)+1), 0)
	}
	for _, p := range layout {
		switch {
		case p.Holds == holdsText:
			size := len(text)
			if unedited == len(m.Text) {
				size = min(max(p.Bytes, 0), size)
			}
			parts, text = append(parts, filled{Part: p, text: text[:size]}), text[size:]
		case p.Holds == holdsCall && len(calls) > 0:
			parts, calls = append(parts, filled{Part: p, call: calls[0]}), calls[1:]
		case p.Holds == "" && p.Raw != nil:
			parts = append(parts, filled{Part: p})
		}
	}
	if text != "" {
		parts = append(parts, filled{Part: Part{Holds: holdsText}, text: text})
	}
	for _, call := range calls {
		parts = append(parts, filled{Part: Part{Holds: holdsCall}, call: call})
	}
	return parts
}

// unknown returns the members of an object that are neither null nor known, or nil if there are none.
func unknown(of gjson.Result, known ...string) json.RawMessage {
	var rest []string
	for name, value := range of.ForEach {
		if of.IsObject() && value.Type != gjson.Null && !slices.Contains(known, name.Str) {
			rest = append(rest, name.Raw+":"+value.Raw)
		}
	}
	if rest == nil {
		return nil
	}
	compact, _ := jsonx.Compact([]byte("{" + strings.Join(rest, ",") + "}")) // nil if it is not valid
	return compact
}

// object is a JSON object of a request.
type object = map[string]any

// over adds the members of a Part's Raw that the object lacks.
func over(raw json.RawMessage, o object) object {
	for name, value := range gjson.ParseBytes(raw).Map() {
		if _, set := o[name]; !set {
			o[name] = json.RawMessage(value.Raw)
		}
	}
	return o
}
