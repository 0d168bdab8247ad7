package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

// Op is how a write changes its field.
type Op string

// The operations. Append, Add and Merge are also the merge rules, and take a
// missing or null field as empty.
const (
	Set    Op = "set"
	Delete Op = "delete"
	Append Op = "append" // a list, to a list
	Add    Op = "add"    // a number, to a number
	Merge  Op = "merge"  // an object, by key, into an object
	// Only Changes makes these two.
	Extend Op = "extend" // a string, to a string
	Splice Op = "splice" // a list, in place of Drop items from Index on
)

// Write is one change to the state: a branch's pending write, a checkpoint's
// delta and an operator's edit alike. Value must be compact, valid JSON.
type Write struct {
	Field string          `json:"field"`
	Op    Op              `json:"op"`
	Value json.RawMessage `json:"value,omitempty"`
	// At leads into the field, by members' keys and items' indexes. A member that a write adds goes to Index.
	At    []json.RawMessage `json:"at,omitempty"`
	Index int               `json:"index,omitempty"`
	Drop  int               `json:"drop,omitempty"`
}

// deep reports whether the write is one that only a tree can apply.
func (w Write) deep() bool { return len(w.At) > 0 || w.Op == Extend || w.Op == Splice }

// Replaces reports whether the write is, or is part of, one that gives its field a new value whatever it held.
func (w Write) Replaces() bool { return w.Op == Set || w.Op == Delete || w.deep() }

// Write returns the write that puts value through the field's merge rule.
func (g *Graph) Write(field string, value json.RawMessage) Write {
	if op, ok := g.Merge[field]; ok {
		return Write{Field: field, Op: op, Value: value}
	}
	return Write{Field: field, Op: Set, Value: value}
}

// Apply returns the state after the writes, in time linear in their size and
// that of the fields they touch.
func (s *State) Apply(writes []Write) (*State, error) {
	if len(writes) == 0 {
		return s, nil
	}
	next := s.clone()
	if len(writes) == 1 { // most steps
		if err := next.applyTo(writes[0].Field, writes); err != nil {
			return nil, err
		}
		return next, nil
	}
	byField := make(map[string][]Write, min(len(writes), 8))
	for _, w := range writes {
		byField[w.Field] = append(byField[w.Field], w)
	}
	for _, w := range writes { // not the map's order, so the first error is always the same one
		group, ok := byField[w.Field]
		if !ok {
			continue
		}
		delete(byField, w.Field)
		if err := next.applyTo(w.Field, group); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// applyTo changes one field of a state that nobody else holds yet.
func (s *State) applyTo(name string, writes []Write) error {
	apply := fold
	if slices.ContainsFunc(writes, Write.deep) {
		apply, name = foldDeep, s.spelling(name)
	}
	raw, err := apply(s.Field(name), writes)
	switch old := s.fields[name]; {
	case err != nil:
		return fmt.Errorf("field %q: %w", name, err)
	case raw == "":
		s.put(name, nil)
	case old != nil:
		s.put(name, &field{key: old.key, raw: raw})
	default:
		s.put(name, &field{key: string(jsonx.AppendString(nil, name)), raw: raw})
	}
	return nil
}

// spelling finds a field that a Go type has taken in another case than the input's. A reader with no graph has the input's.
func (s *State) spelling(name string) string {
	if s.fields[name] == nil {
		for _, other := range s.Names() {
			if strings.EqualFold(other, name) {
				return other
			}
		}
	}
	return name
}

// fold applies one field's writes, a run of the same operation at a time.
func fold(raw string, writes []Write) (string, error) {
	for len(writes) > 0 {
		op, n := writes[0].Op, 0
		for ; n < len(writes) && writes[n].Op == op; n++ {
			if err := writes[n].Fits(raw); err != nil {
				return "", err
			}
		}
		var err error
		switch op {
		case Set:
			raw = string(writes[n-1].Value)
		case Delete:
			raw = ""
		case Append:
			raw = appendLists(raw, writes[:n])
		case Add:
			raw, err = addNumbers(raw, writes[:n])
		case Merge:
			raw = mergeObjects(raw, writes[:n])
		}
		if err != nil {
			return "", err
		}
		writes = writes[n:]
	}
	return raw, nil
}

// Fits checks that the write can be applied to a field that holds raw.
func (w Write) Fits(raw string) error {
	var want string
	switch w.Op {
	case Delete:
		return nil
	case Set:
	case Append:
		want = "a list"
	case Add:
		want = "a number"
	case Merge:
		want = "an object"
	default:
		return fmt.Errorf("there is no operation %q", w.Op)
	}
	switch {
	case len(w.Value) == 0:
		return fmt.Errorf("%s has no value", w.Op)
	case want == "":
		return nil
	case string(w.Value) != "null" && jsonx.Kind(w.Value) != want:
		return fmt.Errorf("%s takes %s, not %s", w.Op, want, jsonx.Kind(w.Value))
	case !empty(raw) && jsonx.Kind([]byte(raw[:1])) != want:
		return fmt.Errorf("%s needs the field to hold %s, not %s", w.Op, want, jsonx.Kind([]byte(raw[:1])))
	}
	return nil
}

func empty(raw string) bool { return raw == "" || raw == "null" }

func appendLists(raw string, writes []Write) string {
	if empty(raw) {
		raw = "[]"
	}
	size := len(raw)
	for _, w := range writes {
		size += len(w.Value)
	}
	var out strings.Builder
	out.Grow(size)
	out.WriteString(raw[:len(raw)-1])
	for _, w := range writes {
		if w.Value[0] != '[' || len(w.Value) == len("[]") {
			continue
		}
		if out.Len() > 1 {
			out.WriteByte(',')
		}
		out.Write(w.Value[1 : len(w.Value)-1])
	}
	out.WriteByte(']')
	return out.String()
}

func mergeObjects(raw string, writes []Write) string {
	if empty(raw) {
		raw = "{}"
	}
	object := SplitState(raw)
	for _, w := range writes {
		if w.Value[0] != '{' {
			continue
		}
		for name, f := range SplitState(string(w.Value)).fields {
			object.put(name, f)
		}
	}
	return string(object.JSON())
}

// Growth is at most the number of bytes that the writes add to the state. It may be negative.
func (s *State) Growth(writes []Write) int {
	growth := 0
	for _, w := range writes {
		growth += len(w.Value)
		if s.Field(w.Field) == "" {
			growth += len(w.Field) + len(`"":,`)
		}
		if (w.Op == Set || w.Op == Delete) && !w.deep() {
			growth -= len(s.Field(w.Field))
		}
	}
	return growth
}
