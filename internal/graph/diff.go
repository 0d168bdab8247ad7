package graph

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Diff returns the writes that turn before into after, two compact objects from
// the same encoder. A change that a field's merge rule cannot express is a set.
// Fields in neither object are left alone, which keeps those that a struct lacks.
func (g *Graph) Diff(before, after string) []Write {
	var room [4]Change
	return g.Writes(AppendChanges(room[:0], before, after))
}

// Change is a field's text in two encodings that differ in it. It is empty where the field is left out.
type Change struct{ Field, Before, After string }

// AppendChanges is the first half of Diff.
func AppendChanges(changes []Change, before, after string) []Change {
	var oldRoom, nowRoom [8]member
	old, now := sortedMembers(oldRoom[:0], before), sortedMembers(nowRoom[:0], after)
	// Names are copied, or the state would keep the whole encoding that they were cut from.
	for _, m := range now {
		if was := findMember(old, m.name); was != m.raw {
			changes = append(changes, Change{strings.Clone(m.name), was, m.raw})
		}
	}
	for _, m := range old {
		if findMember(now, m.name) == "" {
			changes = append(changes, Change{strings.Clone(m.name), m.raw, ""})
		}
	}
	return changes
}

// Writes is the second half of Diff. The fields that are now left out come last.
func (g *Graph) Writes(changes []Change) []Write {
	if len(changes) == 0 {
		return nil
	}
	writes := make([]Write, 0, len(changes))
	for _, c := range changes {
		if c.After != "" {
			writes = append(writes, change(c.Field, g.Merge[c.Field], c.Before, c.After))
		}
	}
	for _, c := range changes {
		if c.After != "" {
			continue
		}
		// With omitempty, a sum that reaches zero vanishes from the encoding.
		if w := change(c.Field, g.Merge[c.Field], c.Before, "0"); w.Op == Add {
			writes = append(writes, w)
		} else {
			writes = append(writes, Write{Field: c.Field, Op: Delete})
		}
	}
	return writes
}

type member struct{ name, raw string }

// sortedMembers splits a compact object. Of two members with one name, the later stands.
func sortedMembers(members []member, object string) []member {
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		members = append(members, member{key.Str, value.Raw})
		return true
	})
	slices.Reverse(members)
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(members, func(a, b member) bool { return a.name == b.name })
}

func findMember(members []member, name string) string {
	if i, found := slices.BinarySearchFunc(members, name, func(m member, name string) int { return strings.Compare(m.name, name) }); found {
		return members[i].raw
	}
	return ""
}

func change(name string, rule Op, was, is string) Write {
	var delta string
	var ok bool
	switch rule {
	case Append:
		delta, ok = addedItems(was, is)
	case Add:
		delta, ok = subtractNumbers(is, was)
	case Merge:
		delta, ok = changedKeys(was, is)
	case Set, Delete:
	}
	if !ok {
		rule, delta = Set, is
	}
	return Write{Field: name, Op: rule, Value: json.RawMessage(delta)}
}

// WorthShrinking is the size from which a set is compared with what it replaces.
const WorthShrinking = 256

// Shrink turns a set that only extends a list or an object into the smaller write. It is for the kept steps, which
// people read, and for jobs in format 1, which has no writes at a path. A field with no merge rule has one writer
// a step, so the two writes mean the same.
func (g *Graph) Shrink(s *State, w Write) Write {
	was := s.Field(w.Field)
	if _, ruled := g.Merge[w.Field]; ruled || w.Op != Set || len(was) < WorthShrinking {
		return w
	}
	if was[0] == '[' {
		return change(w.Field, Append, was, string(w.Value))
	}
	return change(w.Field, Merge, was, string(w.Value))
}

func addedItems(was, is string) (string, bool) {
	if is[0] != '[' {
		return "", false
	}
	if empty(was) || was == "[]" {
		return is, true
	}
	rest, ok := strings.CutPrefix(is, was[:len(was)-1])
	if !ok || was[0] != '[' || rest != "]" && !strings.HasPrefix(rest, ",") {
		return "", false
	}
	return "[" + strings.TrimPrefix(rest, ","), true
}

func changedKeys(was, is string) (string, bool) {
	if is[0] != '{' || !empty(was) && was[0] != '{' {
		return "", false
	}
	if empty(was) {
		return is, true
	}
	delta := SplitState(is)
	for name, old := range SplitState(was).fields {
		switch delta.Field(name) {
		case "":
			return "", false
		case old.raw:
			delta.put(name, nil)
		}
	}
	return string(delta.JSON()), true
}
