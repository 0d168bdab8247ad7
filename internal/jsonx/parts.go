package jsonx

import "github.com/tidwall/gjson"

// Field is one member of an object. Key and Value are JSON as it was written, and Name is Key decoded.
type Field struct{ Name, Key, Value string }

// Fields returns an object's members in order, repeated names too. It is empty for any other value.
func Fields(object string) (fields []Field) {
	if parsed := gjson.Parse(object); parsed.IsObject() {
		for key, value := range parsed.ForEach {
			fields = append(fields, Field{key.Str, key.Raw, value.Raw})
		}
	}
	return fields
}

// Items returns a list's items as they were written. It is empty for any other value.
func Items(list string) (items []string) {
	if parsed := gjson.Parse(list); parsed.IsArray() {
		for _, item := range parsed.ForEach {
			items = append(items, item.Raw)
		}
	}
	return items
}
