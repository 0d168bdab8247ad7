package llm

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// A provider holds an answer to only some schemas. The caller checks every answer against the whole of its own.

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

var anthropicFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}

// anthropicFormat is anthropicSchema for a whole schema. A reference at its root would go without its definitions.
func anthropicFormat(schema json.RawMessage) (fitted string, ok bool) {
	root := gjson.ParseBytes(schema)
	fitted, ok = anthropicSchema(root, false)
	return fitted, ok && !root.Get("$ref").Exists()
}

// anthropicSchema returns a schema as Anthropic takes it, with its properties in their order, which is that of the answer's.
// Keywords that the API refuses, such as maximum, move into the description, as its SDK would move them.
// The API also needs each object closed. ok is false if that, or a lack of types, would rule out what the schema asks for.
func anthropicSchema(s gjson.Result, defined bool) (fitted string, ok bool) {
	has := func(keyword string) bool { return s.Get(gjson.Escape(keyword)).Exists() }
	isObject := slices.ContainsFunc(s.Get("type").Array(), func(t gjson.Result) bool { return t.Str == "object" })
	switch more := s.Get("additionalProperties"); {
	case has("$ref"): // one inside a definition may lead back to it
		return `{"$ref":` + s.Get("$ref").Raw + `}`, !defined && strings.HasPrefix(s.Get("$ref").Str, "#/$defs/")
	case !slices.ContainsFunc([]string{"type", "anyOf", "oneOf", "enum", "const"}, has), has("allOf"), has("patternProperties"), has("anyOf") && has("oneOf"):
		return "", false
	case isObject && more.Raw != "false" && (more.Exists() || len(s.Get("properties").Map()) == 0 || has("anyOf") || has("oneOf")):
		return "", false
	case slices.ContainsFunc(s.Get("required").Array(), func(name gjson.Result) bool { return !s.Get("properties." + gjson.Escape(name.Str)).Exists() }):
		return "", false
	}
	var kept, moved []string
	ok = true
	each := func(of gjson.Result, defined bool) string {
		var all []string
		for name, value := range of.ForEach {
			inner, fits := anthropicSchema(value, defined)
			if ok = ok && fits; of.IsObject() {
				inner = name.Raw + ":" + inner
			}
			all = append(all, inner)
		}
		return of.Raw[:1] + strings.Join(all, ",") + of.Raw[len(of.Raw)-1:]
	}
	for name, value := range s.ForEach {
		switch key := name.Str; {
		case key == "properties", key == "$defs":
			kept = append(kept, name.Raw+":"+each(value, defined || key == "$defs"))
		case key == "anyOf", key == "oneOf":
			kept = append(kept, `"anyOf":`+each(value, defined))
		case key == "items":
			inner, fits := anthropicSchema(value, defined)
			kept, ok = append(kept, `"items":`+inner), ok && fits
		case slices.Contains([]string{"type", "title", "enum", "const", "required", "pattern"}, key),
			key == "format" && slices.Contains(anthropicFormats, value.Str), key == "minItems" && value.Num <= 1:
			kept = append(kept, name.Raw+":"+value.Raw)
		case !slices.Contains([]string{"description", "additionalProperties", "$schema", "$id"}, key):
			moved = append(moved, key+": "+value.String())
		}
	}
	description := s.Get("description").Str
	if moved != nil {
		description = strings.TrimSpace(description + "\n\n{" + strings.Join(moved, ", ") + "}")
	}
	if description != "" {
		kept = append(kept, `"description":`+string(jsonx.Must(description)))
	}
	if isObject {
		kept = append(kept, `"additionalProperties":false`)
	}
	return "{" + strings.Join(kept, ",") + "}", ok
}

// schemaInWords is for a schema that the provider cannot enforce.
func schemaInWords(system string, schema json.RawMessage) string {
	return strings.TrimSpace(system + "\n\nGive your final answer as one JSON object, with no other text. It must meet this JSON Schema:\n" + string(schema))
}
