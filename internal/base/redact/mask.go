package redact

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

const (
	// Hidden stands for the value of a secret field.
	Hidden = "[secret]"
	// ShortestInData is the length from which a secret is looked for inside data. A shorter one would be found by chance.
	ShortestInData = 8
)

// Known is what is known of a job's secret fields: their paths, and the values that they have had.
// It is stored, so add to it and never change it.
type Known struct {
	Fields []string `json:"fields,omitempty"`
	Values []string `json:"values,omitempty"`
}

// Mask hides a job's secret fields, and their values wherever those turn up. It is safe for
// concurrent use. A nil Mask hides nothing.
type Mask struct {
	mu     sync.Mutex
	fields []string
	values map[string][]string // each with its spellings
	inData *Secrets            // built from values when it is needed
}

// Add takes in what is known, and returns the part of it that is new.
func (m *Mask) Add(k Known) (added Known) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, field := range k.Fields {
		if !slices.Contains(m.fields, field) {
			m.fields, added.Fields = append(m.fields, field), append(added.Fields, field)
		}
	}
	for _, value := range k.Values {
		if m.values == nil {
			m.values = map[string][]string{}
		}
		if value != "" && m.values[value] == nil {
			m.values[value], added.Values = spellings(value), append(added.Values, value)
			m.inData = nil
		}
	}
	return added
}

// Fields returns the paths of the secret fields.
func (m *Mask) Fields() []string {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(slices.Values(m.fields))
}

// Known returns all that the mask has taken in.
func (m *Mask) Known() Known {
	if m == nil {
		return Known{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return Known{Fields: slices.Clone(m.fields), Values: slices.Sorted(maps.Keys(m.values))}
}

// ValuesAt lists the strings and numbers in the fields of valid JSON.
func ValuesAt(object []byte, fields []string) (values []string) {
	replaceFields(gjson.ParseBytes(object), fields, func(value gjson.Result) string {
		values = appendLeaves(values, value)
		return value.Raw
	})
	return values
}

func appendLeaves(values []string, v gjson.Result) []string {
	switch v.Type {
	case gjson.String:
		return append(values, v.Str)
	case gjson.Number:
		return append(values, v.Raw)
	case gjson.JSON:
		for _, item := range v.ForEach {
			values = appendLeaves(values, item)
		}
	}
	return values
}

// replaceFields returns v with what replace gives for each value at a path. It drops one for which that is "".
// Names match in any case, as they do when Go decodes them.
func replaceFields(v gjson.Result, paths []string, replace func(gjson.Result) string) string {
	if len(paths) == 0 || v.Type != gjson.JSON {
		return v.Raw
	}
	var members []string
	if v.IsArray() {
		for _, item := range v.ForEach {
			members = append(members, replaceFields(item, paths, replace))
		}
		return "[" + strings.Join(members, ",") + "]"
	}
	for key, value := range v.ForEach {
		var inner []string
		whole := false
		for _, path := range paths {
			whole = whole || strings.EqualFold(path, key.Str)
			if n := len(key.Str); len(path) > n && path[n] == '.' && strings.EqualFold(path[:n], key.Str) {
				inner = append(inner, path[n+1:])
			}
		}
		var text string
		if whole {
			text = replace(value)
		} else {
			text = replaceFields(value, inner, replace)
		}
		if text != "" {
			members = append(members, key.Raw+":"+text)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// Without returns a valid JSON object without the fields.
func Without(object []byte, fields []string) json.RawMessage {
	return json.RawMessage(replaceFields(gjson.ParseBytes(object), fields, func(gjson.Result) string { return "" }))
}

// HiddenAsNull makes what a Mask has hidden fit any Go type.
func HiddenAsNull(data []byte) json.RawMessage {
	if !json.Valid(data) {
		return data
	}
	return jsonx.ReplaceScalars(data, func(v gjson.Result, isKey bool) string {
		if v.Str == Hidden && !isKey {
			return "null"
		}
		return v.Raw
	})
}

func (m *Mask) forData() *Secrets {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inData == nil {
		m.inData = &Secrets{}
		for value := range m.values {
			if len(value) >= ShortestInData {
				m.inData.Add(value, Hidden)
			}
		}
	}
	return m.inData
}

func (m *Mask) knows(value string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[value] != nil
}

func (m *Mask) begins(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for value := range m.values {
		if strings.HasPrefix(value, text) {
			return true
		}
	}
	return false
}

// Text hides the values in a message. It builds no table of them all, since a fan-out may add one between any two messages.
func (m *Mask) Text(text string) string {
	if m == nil || text == "" {
		return text
	} else if m.knows(text) {
		return Hidden
	}
	var found Secrets
	has := func(part string) bool { return strings.Contains(text, part) }
	m.mu.Lock()
	for value, spellings := range m.values {
		if mayHold(text, value) || slices.ContainsFunc(spellings, has) {
			found.Add(value, Hidden)
		}
		if len(value) >= ShortestInData && has(previewEnd) && has(value[:Shortest]) {
			found.AddPreviews(value, Hidden)
		}
	}
	m.mu.Unlock()
	return found.Replace(text)
}

// Streamed hides the values in the start of a text that is still to grow. It holds back an end that may be the beginning of one,
// and that can be shown, through JSON, once the text is whole.
// first says that none of it has been shown, so that it may yet be a short value as a whole.
func (m *Mask) Streamed(text string, first bool) (shown, held string) {
	if m == nil {
		return text, ""
	} else if first && m.begins(text) {
		return "", text
	}
	inData, cut := m.forData(), len(text)
	for secret := range inData.labels {
		for i := max(len(text)-len(secret)+1, 0); i < cut; i++ {
			if strings.HasPrefix(secret, text[i:]) {
				cut = i
			}
		}
	}
	shown, held = inData.replaceUsual(text[:cut]), text[cut:]
	if held != "" && shown+inData.replaceUsual(held) != inData.replaceUsual(text) { // the cut lies inside a value
		return "", text
	}
	return shown, held
}

// JSON hides the fields in a value, and their values anywhere in it. It gives Hidden for what is not valid JSON.
func (m *Mask) JSON(data []byte) json.RawMessage {
	return m.json(data, func(gjson.Result) string { return `"` + Hidden + `"` })
}

// Typed is JSON for what a program will decode again. Where a string would not fit, it puts null.
func (m *Mask) Typed(data []byte) json.RawMessage { return m.json(data, hideTyped) }

func hideTyped(v gjson.Result) string {
	if v.Type == gjson.String {
		return `"` + Hidden + `"`
	}
	return "null"
}

func (m *Mask) json(data []byte, hide func(gjson.Result) string) json.RawMessage {
	if m == nil || data == nil {
		return data
	} else if !json.Valid(data) {
		return jsonx.Must(Hidden)
	}
	text := replaceFields(gjson.ParseBytes(data), m.Fields(), func(v gjson.Result) string {
		if v.Type == gjson.Null || v.Raw == `""` { // that it is not set is no secret, and is what an operator needs to know
			return v.Raw
		}
		return hide(v)
	})
	return m.scalars([]byte(text), Shortest, hide)
}

// Field is JSON for the value of one field of a state.
func (m *Mask) Field(name string, value []byte) json.RawMessage {
	if m == nil || value == nil {
		return value
	}
	for _, hidden := range gjson.ParseBytes(m.JSON(slices.Concat([]byte("{"), jsonx.Must(name), []byte(":"), value, []byte("}")))).ForEach {
		value = []byte(hidden.Raw)
	}
	return value
}

// Sent is JSON for a request, where a field goes under any name. It hides a value of any length, such as a card's three digits.
func (m *Mask) Sent(data []byte) json.RawMessage {
	if m == nil {
		return data
	}
	return jsonx.ReplaceScalars(m.JSON(data), func(v gjson.Result, isKey bool) string {
		switch {
		case v.Type == gjson.Number && m.knows(v.Raw):
			return `"` + Hidden + `"`
		case v.Type == gjson.String && !isKey:
			return string(jsonx.Must(m.Text(v.Str)))
		}
		return v.Raw
	})
}

// Values hides only what is long enough to be no coincidence. It is for Cairn's own records, whose words must stay.
func (m *Mask) Values(data []byte) json.RawMessage {
	if m == nil {
		return data
	} else if !json.Valid(data) {
		return jsonx.Must(Hidden)
	}
	return m.scalars(data, ShortestInData, hideTyped)
}

// scalars hides a string that equals a value if it has shortest bytes or more.
func (m *Mask) scalars(data []byte, shortest int, hide func(gjson.Result) string) json.RawMessage {
	inData := m.forData()
	return jsonx.ReplaceScalars(data, func(v gjson.Result, isKey bool) string {
		switch {
		case v.Type == gjson.Number && len(v.Raw) >= ShortestInData && m.knows(v.Raw), !isKey && len(v.Str) >= shortest && m.knows(v.Str):
			return hide(v)
		case v.Type == gjson.String && len(v.Str) >= ShortestInData:
			if hidden := inData.replaceUsual(v.Str); hidden != v.Str {
				return string(jsonx.Must(hidden))
			}
		}
		return v.Raw
	})
}
