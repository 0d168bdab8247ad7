package graph

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// State is a JSON object that never changes. Its fields stay as compact text,
// so numbers keep their digits, and a new state shares the fields that a step left alone.
type State struct {
	fields map[string]*field
	size   int

	decodeOnce sync.Once
	decoded    map[string]any
}

type field struct {
	key, raw string // both as JSON text

	decodeOnce sync.Once
	decoded    any

	memo atomic.Value
}

func (f *field) size() int { return len(f.key) + len(f.raw) + len(":,") }

// ParseState reads a JSON object.
func ParseState(data []byte) (*State, error) {
	object, err := jsonx.Object(data)
	if err != nil {
		return nil, err
	}
	return SplitState(string(object)), nil
}

// SplitState takes an object that is known to be valid and compact.
func SplitState(object string) *State {
	s := &State{fields: map[string]*field{}}
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		s.put(key.Str, &field{key: key.Raw, raw: value.Raw})
		return true
	})
	return s
}

func (s *State) put(name string, f *field) {
	if old := s.fields[name]; old != nil {
		s.size -= old.size()
	}
	if f == nil {
		delete(s.fields, name)
		return
	}
	s.fields[name] = f
	s.size += f.size()
}

// Size is the length of JSON's result: the fields and two braces, less the last comma.
func (s *State) Size() int { return max(s.size+1, len("{}")) }

func (s *State) clone() *State { return &State{fields: maps.Clone(s.fields), size: s.size} }

// Field returns a field's JSON text, or "" if there is none.
func (s *State) Field(name string) string {
	if f := s.fields[name]; f != nil {
		return f.raw
	}
	return ""
}

// Memo is where package typed keeps what it has made of a field's text, for as long as
// any state has that text. It is nil if there is no such field.
func (s *State) Memo(name string) *atomic.Value {
	if f := s.fields[name]; f != nil {
		return &f.memo
	}
	return nil
}

// Len is the number of fields.
func (s *State) Len() int { return len(s.fields) }

// HasName reports whether match is true of any field's name.
func (s *State) HasName(match func(string) bool) bool {
	for name := range s.fields {
		if match(name) {
			return true
		}
	}
	return false
}

// Names lists the fields in order.
func (s *State) Names() []string { return s.appendNames(make([]string, 0, len(s.fields))) }

func (s *State) appendNames(names []string) []string {
	for name := range s.fields {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// JSON returns the object with its fields in order of name.
func (s *State) JSON() json.RawMessage {
	out := append(make([]byte, 0, s.size+2), '{')
	var room [16]string
	for i, name := range s.appendNames(room[:0]) {
		if i > 0 {
			out = append(out, ',')
		}
		f := s.fields[name]
		out = append(append(append(out, f.key...), ':'), f.raw...)
	}
	return append(out, '}')
}

// Value returns the object decoded, with numbers as json.Number. It is shared
// between tasks and steps, so nothing may change it.
func (s *State) Value() map[string]any {
	s.decodeOnce.Do(func() {
		s.decoded = make(map[string]any, len(s.fields))
		for name, f := range s.fields {
			s.decoded[name] = f.value()
		}
	})
	return s.decoded
}

// FieldValue is Value for one field, and decodes no other. It is nil if there is none.
func (s *State) FieldValue(name string) any {
	if f := s.fields[name]; f != nil {
		return f.value()
	}
	return nil
}

func (f *field) value() any {
	f.decodeOnce.Do(func() { f.decoded = jsonx.Value(f.raw) }) // raw was checked on the way in
	return f.decoded
}

// Spelling returns the graph's own spelling of a field's name.
func (g *Graph) Spelling(name string) string {
	if slices.Contains(g.Fields, name) {
		return name
	}
	for _, known := range g.Fields {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return name
}

// Adopt fits a state that nobody else holds yet to the graph's Go type.
func (g *Graph) Adopt(s *State) *State {
	if g.Zero == nil {
		return s
	}
	for _, name := range s.Names() {
		if known := g.Spelling(name); known != name {
			if s.fields[known] == nil {
				s.put(known, &field{key: string(jsonx.Must(known)), raw: s.fields[name].raw})
			}
			s.put(name, nil)
		}
	}
	for name, f := range g.Zero.fields {
		if s.fields[name] == nil {
			s.put(name, f)
		}
	}
	return s
}

// Knows reports whether the state or the graph's Go type has the field.
func (g *Graph) Knows(s *State, name string) bool {
	name = g.Spelling(name)
	return s.Field(name) != "" || slices.Contains(g.Fields, name)
}
