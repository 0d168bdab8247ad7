package typed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// A Go type sees only part of the stored JSON, such as when a later release has added fields. So a node's
// change is found by comparing what it was given with what it returned, and is laid over what is stored.

// writesFor returns the writes that make the changes in the state.
func writesFor[S any](g *graph.Graph, state *graph.State, changes []graph.Change) ([]graph.Write, error) {
	writes := g.Writes(changes)
	if !slices.ContainsFunc(writes, func(w graph.Write) bool { return replacesNested(state, w) }) {
		return writes, nil
	}
	return keepUnknown[S](state, writes, changes)
}

// keepUnknown rewrites the writes that would lose what the state holds beyond what S shows of it.
func keepUnknown[S any](state *graph.State, writes []graph.Write, changes []graph.Change) ([]graph.Write, error) {
	byField := make(map[string]graph.Change, len(changes))
	for _, c := range changes {
		byField[c.Field] = c
	}
	o, kept := &overlayer{departed: map[string]item{}}, slices.Clone(writes)
	// The first pass finds the items that left a list, so that the second knows them where they arrive.
	for pass := 0; pass == 0 || pass == 1 && len(o.departed) > 0; pass++ {
		for i, w := range writes {
			stored, shown, returned := state.Field(w.Field), byField[w.Field].Before, byField[w.Field].After
			if pass == 0 && !replacesNested(state, w) {
				continue
			}
			// Only decoding tells whether a type has taken a member over, or whether one that is left out is gone or zero.
			for _, o.keepsOmitted = range []bool{true, false} {
				laid, whole, err := o.write(w, stored, shown, returned)
				if err != nil {
					return nil, failure.New(failure.Structural, fmt.Sprintf("field %q: %v", w.Field, err))
				}
				if whole == returned || readsAs[S](w.Field, whole, returned) {
					kept[i] = laid
					break
				}
			}
		}
	}
	return kept, nil
}

func replacesNested(state *graph.State, w graph.Write) bool {
	stored := state.Field(w.Field)
	return w.Op != graph.Append && stored != "" && (stored[0] == '{' || stored[0] == '[')
}

// overlayer lays one node's changes over the state.
type overlayer struct {
	// departed has the items with hidden data that have left a list, by their identity.
	departed map[string]item
	// keepsOmitted takes an object that the node's encoding leaves out for a zero one, as omitzero makes it.
	keepsOmitted bool
}

// item is a list's item as it is stored, and as the type shows it.
type item struct{ stored, shown string }

// write returns a write with what is hidden put back, and the whole of its field's value so changed.
func (o *overlayer) write(w graph.Write, stored, before, after string) (_ graph.Write, whole string, err error) {
	if whole, err = o.overlay(stored, before, after); err != nil || whole == after {
		return w, after, err
	}
	var value string
	switch w.Op {
	case graph.Append:
		value, err = o.overlay("", "", string(w.Value))
	case graph.Merge: // only the keys that the node changed, since a sibling may write the others
		value = pick(whole, string(w.Value), stored)
	default:
		w.Op, value = graph.Set, whole
	}
	w.Value = json.RawMessage(value)
	return w, whole, err
}

// pick returns the members of object that wanted has, each under the spelling that stored has for it.
func pick(object, wanted, stored string) string {
	values, spelling := map[string]string{}, map[string]string{}
	for _, m := range jsonx.Fields(object) {
		values[m.Name] = m.Value
	}
	for _, m := range jsonx.Fields(stored) {
		if _, exact := values[m.Name]; !exact {
			spelling[strings.ToLower(m.Name)] = m.Key
		}
	}
	var parts []string
	for _, m := range jsonx.Fields(wanted) {
		parts = append(parts, cmp.Or(spelling[strings.ToLower(m.Name)], m.Key)+":"+values[m.Name])
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// readsAs reports whether S makes the same of two values of a field.
func readsAs[S any](field, a, b string) bool {
	reread := func(value string) string {
		var state S
		if value != "" && jsonx.Decode(jsonx.Must(map[string]json.RawMessage{field: json.RawMessage(value)}), &state) != nil {
			return ""
		}
		text, _ := StateText(&state) // empty with an error
		return text
	}
	return reread(a) == reread(b)
}

// overlay changes stored as before was changed to give after. Each is compact JSON, or empty for a value that is absent.
func (o *overlayer) overlay(stored, before, after string) (string, error) {
	kind := cmp.Or(after, before, " ")[0]
	switch {
	case before == after:
		return cmp.Or(stored, after), nil
	case stored == before && len(o.departed) == 0:
		return after, nil
	case strings.HasPrefix(before, "[") && (after == "" || after == "null"):
		_, err := o.overlayList(jsonx.Items(stored), jsonx.Items(before), nil) // its items may have gone elsewhere
		return after, err
	case kind == '[' && after != "":
		return o.overlayList(jsonx.Items(stored), jsonx.Items(before), jsonx.Items(after))
	case kind == '{' && after != "":
		return o.overlayObject(stored, before, after)
	case kind == '{' && o.keepsOmitted && hidesData(stored, before):
		if rest, err := o.overlayObject(stored, before, "{}"); rest != "{}" {
			return rest, err
		}
	}
	return after, nil
}

// split sorts a stored object's members into those that the type knows, under the type's own names, and the rest.
// encoding/json matches a name in any case, if it has no exact match.
func split(stored string, shown ...[]jsonx.Field) (known map[string]string, unknown []jsonx.Field) {
	exact, folded := map[string]bool{}, map[string]string{}
	for _, m := range slices.Concat(shown...) {
		exact[m.Name], folded[strings.ToLower(m.Name)] = true, m.Name
	}
	known = map[string]string{}
	for _, m := range jsonx.Fields(stored) {
		if name, ok := folded[strings.ToLower(m.Name)]; exact[m.Name] {
			known[m.Name] = m.Value
		} else if ok {
			known[name] = m.Value
		} else {
			unknown = append(unknown, m)
		}
	}
	return known, unknown
}

func (o *overlayer) overlayObject(stored, before, after string) (string, error) {
	old, now := jsonx.Fields(before), jsonx.Fields(after)
	known, unknown := split(stored, old, now)
	was, is := make(map[string]string, len(old)), make(map[string]bool, len(now))
	for _, m := range now {
		is[m.Name] = true
	}
	for _, m := range old {
		if was[m.Name] = m.Value; !is[m.Name] {
			now = append(now, jsonx.Field{Name: m.Name, Key: m.Key})
		}
	}
	parts := make([]string, 0, len(now)+len(unknown))
	for _, m := range now {
		value, err := o.overlay(known[m.Name], was[m.Name], m.Value)
		if err != nil {
			return "", err
		} else if value != "" {
			parts = append(parts, m.Key+":"+value)
		}
	}
	for _, m := range unknown {
		parts = append(parts, m.Key+":"+m.Value)
	}
	return "{" + strings.Join(parts, ",") + "}", nil
}

func (o *overlayer) overlayList(stored, before, after []string) (string, error) {
	if len(stored) != len(before) { // an array, or a type with an encoding of its own
		stored = before
	}
	origins, doubtful := trace(before, after)
	if slices.ContainsFunc(doubtful, func(i int) bool { return hidesData(stored[i], before[i]) }) {
		return "", errUntraceable
	}
	parts, stayed := slices.Clone(after), make([]bool, len(before))
	for i, from := range origins {
		var origin item
		if from >= 0 {
			origin, stayed[from] = item{stored[from], before[from]}, true
		} else if len(o.departed) > 0 {
			origin = o.departed[identity(after[i])]
		}
		var err error
		if parts[i], err = o.overlay(origin.stored, origin.shown, after[i]); err != nil {
			return "", err
		}
	}
	for i := range before {
		if !stayed[i] && hidesData(stored[i], before[i]) {
			left, id := item{stored[i], before[i]}, identity(before[i])
			if other, taken := o.departed[id]; taken && other != left {
				left = item{} // two that look alike have left, and neither may pass for the other
			}
			o.departed[id] = left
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
		visible := jsonx.Fields(shown)
		known, unknown := split(stored, visible)
		return slices.ContainsFunc(unknown, func(m jsonx.Field) bool { return !jsonx.IsZero(m.Value) }) ||
			slices.ContainsFunc(visible, func(m jsonx.Field) bool { return hidesData(known[m.Name], m.Value) })
	case stored[0] == '[':
		all, visible := jsonx.Items(stored), jsonx.Items(shown)
		for i := range min(len(all), len(visible)) {
			if hidesData(all[i], visible[i]) {
				return true
			}
		}
	}
	return false
}
