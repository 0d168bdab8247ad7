package typed

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cairn/cairn/internal/graph"
)

// layout is a state type whose fields can be decoded and encoded one at a time, with the same
// result as all at once. It never words an error: what it cannot load goes to encoding/json whole.
type layout struct {
	slots     []*slot // in order of name, as writes are
	hasOpaque bool
}

var layouts sync.Map

// layoutOf returns nil for a type that must be taken whole.
func layoutOf(t reflect.Type) *layout {
	l, known := layouts.Load(t)
	if !known {
		l, _ = layouts.LoadOrStore(t, newLayout(t))
	}
	return l.(*layout)
}

// plainTag matches the tags whose names encoding/json takes as written, and whose options concern one field.
var plainTag = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]*(,(omitempty|omitzero|string)?)*$`)

func newLayout(t reflect.Type) *layout {
	if t.Kind() != reflect.Struct || codesItself(t) {
		return nil
	}
	l := &layout{}
	for f := range t.Fields() {
		if hidden(f) {
			continue
		}
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		name = cmp.Or(name, f.Name)
		if f.Anonymous || !plainTag.MatchString(tag) || slices.ContainsFunc(l.slots, func(s *slot) bool { return s.name == name }) {
			return nil
		}
		s := newSlot(f, name, options)
		l.slots, l.hasOpaque = append(l.slots, s), l.hasOpaque || s.shape == nil
	}
	slices.SortFunc(l.slots, func(a, b *slot) int { return strings.Compare(a.name, b.name) })
	return l
}

// load fills a zero struct from the state. Until detach, it shares memory with other tries.
func (l *layout) load(state *graph.State, into reflect.Value) bool {
	found := 0
	for _, s := range l.slots {
		if raw := state.Field(s.name); raw != "" {
			if found++; !s.load(state, raw, into.Field(s.index)) {
				return false
			}
		}
	}
	return found == state.Len() || !state.HasName(l.misspelt)
}

// misspelt reports whether encoding/json would take name for that of a field, in another case.
func (l *layout) misspelt(name string) (folds bool) {
	for _, s := range l.slots {
		if s.name == name {
			return false
		}
		folds = folds || strings.EqualFold(s.name, name)
	}
	return folds
}

// detach makes a loaded struct private. Opaque fields are so already.
func (l *layout) detach(v reflect.Value) {
	for _, s := range l.slots {
		if s.shape != nil && !s.shape.flat {
			s.shape.detach(v.Field(s.index))
		}
	}
}

// showOpaque encodes, by slot, the fields whose changes only their text can show.
func (l *layout) showOpaque(v reflect.Value) (shown []string, err error) {
	if !l.hasOpaque {
		return nil, nil
	}
	shown = make([]string, len(l.slots))
	for i, s := range l.slots {
		if s.shape != nil {
			continue
		}
		if shown[i], err = s.encode(v.Field(s.index)); err != nil {
			return nil, err
		}
	}
	return shown, nil
}

// appendChanges compares a struct as it was loaded, and shown, with what a node has made of its copy.
func (l *layout) appendChanges(changes []graph.Change, given, returned reflect.Value, shown []string) (_ []graph.Change, err error) {
	for i, s := range l.slots {
		var before, after string
		was, is := given.Field(s.index), returned.Field(s.index)
		if s.shape == nil {
			before = shown[i]
		} else if s.shape.same(was, is) {
			continue
		} else if before, err = s.encode(was); err != nil {
			return nil, err
		}
		if after, err = s.encode(is); err != nil {
			return nil, err
		} else if before != after {
			changes = append(changes, graph.Change{Field: s.name, Before: before, After: after})
		}
	}
	return changes, nil
}
