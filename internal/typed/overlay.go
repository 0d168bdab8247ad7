package typed

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// A Go type sees only part of the stored JSON, such as when a later release has added fields. So a node's
// change is found by comparing what it was given with what it returned, and is laid over what is stored.

// keepUnknown rewrites the writes that would replace a value which holds more than S shows of it.
func keepUnknown[S any](t *graph.Try, writes []graph.Write, before, after string) ([]graph.Write, error) {
	var was, now *graph.State
	for i, w := range writes {
		stored := t.State.Field(w.Field)
		if w.Op != graph.Set && w.Op != graph.Merge || stored == "" || stored[0] != '{' && stored[0] != '[' {
			continue
		}
		if was == nil {
			was, now = graph.SplitState(before), graph.SplitState(after)
		}
		returned := now.Field(w.Field)
		laid, err := overlay(stored, was.Field(w.Field), returned)
		if err != nil {
			return nil, failure.New(failure.Structural, fmt.Sprintf("field %q: %v", w.Field, err))
		}
		// A type that decodes itself may read a member that it does not write, and has then taken it over.
		if laid != returned && readsAs[S](w.Field, laid, returned) {
			writes[i] = t.Graph.Change(w.Field, stored, laid)
		}
	}
	return writes, nil
}

// readsAs reports whether S makes the same of two values of a field.
func readsAs[S any](field, a, b string) bool {
	reread := func(value string) string {
		var state S
		if jsonx.Decode(jsonx.Must(map[string]json.RawMessage{field: json.RawMessage(value)}), &state) != nil {
			return ""
		}
		text, _ := StateText(&state) // empty with an error
		return text
	}
	return reread(a) == reread(b)
}

// overlay changes stored as before was changed to give after. All three are compact JSON.
func overlay(stored, before, after string) (string, error) {
	if before == "" && after[0] == '{' {
		before = "{}" // omitzero hides a struct that has only unknown members
	}
	switch {
	case stored == "" || before == "" || stored == before:
		return after, nil
	case before == after:
		return stored, nil
	case stored[0] != before[0] || before[0] != after[0]:
		return after, nil
	case after[0] == '{':
		return overlayObject(stored, before, after)
	case after[0] == '[':
		return overlayList(elements(stored), elements(before), elements(after))
	}
	return after, nil
}

type member struct{ name, key, value string }

func members(object string) (list []member) {
	for key, value := range gjson.Parse(object).ForEach {
		list = append(list, member{key.Str, key.Raw, value.Raw})
	}
	return list
}

func elements(list string) (items []string) {
	for _, item := range gjson.Parse(list).ForEach {
		items = append(items, item.Raw)
	}
	return items
}

// split sorts a stored object's members into those that the type knows, under the type's own names, and the rest.
// encoding/json matches a name in any case, if it has no exact match.
func split(stored string, shown ...[]member) (known map[string]string, unknown []member) {
	exact, folded := map[string]bool{}, map[string]string{}
	for _, m := range slices.Concat(shown...) {
		exact[m.name], folded[strings.ToLower(m.name)] = true, m.name
	}
	known = map[string]string{}
	for _, m := range members(stored) {
		if name, ok := folded[strings.ToLower(m.name)]; exact[m.name] {
			known[m.name] = m.value
		} else if ok {
			known[name] = m.value
		} else {
			unknown = append(unknown, m)
		}
	}
	return known, unknown
}

func overlayObject(stored, before, after string) (string, error) {
	old, now := members(before), members(after)
	known, unknown := split(stored, old, now)
	was := make(map[string]string, len(old))
	for _, m := range old {
		was[m.name] = m.value
	}
	parts := make([]string, 0, len(now)+len(unknown))
	for _, m := range now {
		value, err := overlay(known[m.name], was[m.name], m.value)
		if err != nil {
			return "", err
		}
		parts = append(parts, m.key+":"+value)
	}
	for _, m := range unknown {
		parts = append(parts, m.key+":"+m.value)
	}
	return "{" + strings.Join(parts, ",") + "}", nil
}

func overlayList(stored, before, after []string) (string, error) {
	if len(stored) != len(before) { // an array, or a type with an encoding of its own
		return "[" + strings.Join(after, ",") + "]", nil
	}
	origins, doubtful := trace(before, after)
	for _, i := range doubtful {
		if hidesData(stored[i], before[i]) {
			return "", errUntraceable
		}
	}
	parts := slices.Clone(after)
	for i, from := range origins {
		if from < 0 {
			continue
		}
		var err error
		if parts[i], err = overlay(stored[from], before[from], after[i]); err != nil {
			return "", err
		}
	}
	return "[" + strings.Join(parts, ",") + "]", nil
}

var errUntraceable = errors.New("a list's items have fields that the Go type lacks, and the node changed the list so that " +
	"it is unclear which item is which; add the fields to the type")

// hidesData reports whether a stored value holds anything but zeroes that the type does not show.
func hidesData(stored, shown string) bool {
	switch {
	case stored == "" || shown == "" || stored == shown || stored[0] != shown[0]:
	case stored[0] == '{':
		visible := members(shown)
		known, unknown := split(stored, visible)
		return slices.ContainsFunc(unknown, func(m member) bool { return !jsonx.IsZero(m.value) }) ||
			slices.ContainsFunc(visible, func(m member) bool { return hidesData(known[m.name], m.value) })
	case stored[0] == '[':
		all, visible := elements(stored), elements(shown)
		for i := range min(len(all), len(visible)) {
			if hidesData(all[i], visible[i]) {
				return true
			}
		}
	}
	return false
}
