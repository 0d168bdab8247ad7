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
	var oldRoom, nowRoom [8]member
	old, now := sortedMembers(oldRoom[:0], before), sortedMembers(nowRoom[:0], after)
	var writes []Write
	for _, m := range now {
		if was := findMember(old, m.name); was != m.raw {
			writes = append(writes, change(m.name, g.Merge[m.name], was, m.raw))
		}
	}
	for _, m := range old {
		if findMember(now, m.name) != "" {
			continue
		}
		// With omitempty, a sum that reaches zero vanishes from the encoding.
		if w := change(m.name, g.Merge[m.name], m.raw, "0"); w.Op == Add {
			writes = append(writes, w)
		} else {
			writes = append(writes, Write{Field: m.name, Op: Delete})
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
	// The name is copied, or the state would keep the whole encoding that it was cut from.
	return Write{Field: strings.Clone(name), Op: rule, Value: json.RawMessage(delta)}
}

// worthShrinking is the size from which a set is compared with what it replaces.
const worthShrinking = 256

// Shrink turns a set that only extends a list or an object into the smaller
// write, so that a growing field costs linear bytes even with no merge rule.
// Such a field has one writer a step, so the two writes mean the same.
func (g *Graph) Shrink(s *State, w Write) Write {
	was := s.Field(w.Field)
	if _, ruled := g.Merge[w.Field]; ruled || w.Op != Set || len(was) < worthShrinking {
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
