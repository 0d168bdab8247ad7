package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// tree is a JSON value that is taken apart only where writes reach, and put together once. So a long log of small
// writes to one large field folds in linear time.
//
// An operator's edit can come between a write and the value that it was made for. As in a merge, what
// is not of the kind that a write needs then counts as empty.
type tree struct {
	key string // as JSON text, if it is a member
	raw string // until it is opened

	kind     byte // the first character of its text, once it is opened
	children []*tree
	byName   map[string]*tree
	pieces   []string // of a string, without quotes
}

// foldDeep applies writes of which some reach inside the field.
func foldDeep(raw string, writes []Write) (string, error) {
	root := &tree{raw: raw}
	for _, w := range writes {
		var err error
		if w.deep() || w.Op == Append && root.kind == '[' {
			err = root.apply(w)
		} else {
			raw, err = fold(root.text(), []Write{w})
			root = &tree{raw: raw}
		}
		if err != nil {
			return "", err
		}
	}
	return root.text(), nil
}

func (t *tree) apply(w Write) error {
	opens := map[Op]string{Append: "[", Splice: "[", Extend: `"`}[w.Op]
	known := opens != "" || w.Op == Set || w.Op == Delete
	if !known || w.Op != Delete && len(w.Value) == 0 || w.Index < 0 || w.Drop < 0 {
		return fmt.Errorf("a write at a path, with the operation %q, is malformed", w.Op)
	}
	for i, step := range w.At {
		if last := i == len(w.At)-1; last && w.Op == Delete {
			t.remove(step)
			return nil
		}
		if t = t.child(step, w.Index); t == nil {
			return nil
		}
	}
	switch value := string(w.Value); {
	case w.Op == Set:
		*t = tree{key: t.key, raw: value}
	case !strings.HasPrefix(value, opens): // null adds nothing
	case w.Op == Extend:
		t.open('"')
		t.pieces = append(t.pieces, value[1:len(value)-1])
	case w.Op == Append:
		t.open('[')
		t.children = append(t.children, leaves(value)...)
	default:
		t.open('[')
		from := min(w.Index, len(t.children))
		t.children = slices.Replace(t.children, from, from+min(w.Drop, len(t.children)-from), leaves(value)...)
	}
	return nil
}

// child returns a list's item, or nil. A member that is missing is added at an index.
func (t *tree) child(step json.RawMessage, index int) *tree {
	if step[0] != '"' {
		i, err := strconv.Atoi(string(step))
		if t.open('['); err != nil || i < 0 || i >= len(t.children) {
			return nil
		}
		return t.children[i]
	}
	t.open('{')
	name := gjson.ParseBytes(step).Str
	if t.byName[name] == nil {
		t.byName[name] = &tree{key: string(step), raw: "null"}
		t.children = slices.Insert(t.children, min(index, len(t.children)), t.byName[name])
	}
	return t.byName[name]
}

func (t *tree) remove(key json.RawMessage) {
	t.open('{')
	name := gjson.ParseBytes(key).Str
	if i := slices.Index(t.children, t.byName[name]); i >= 0 {
		t.children = slices.Delete(t.children, i, i+1)
		delete(t.byName, name)
	}
}

func leaves(list string) (items []*tree) {
	for _, raw := range jsonx.Items(list) {
		items = append(items, &tree{raw: raw})
	}
	return items
}

func (t *tree) open(kind byte) {
	if t.kind == kind {
		return
	}
	raw := t.raw
	if *t = (tree{key: t.key, kind: kind}); kind == '{' {
		t.byName = map[string]*tree{}
	}
	switch {
	case raw == "" || raw[0] != kind:
	case kind == '"':
		t.pieces = []string{raw[1 : len(raw)-1]}
	case kind == '[':
		t.children = leaves(raw)
	default:
		for _, m := range jsonx.Fields(raw) {
			t.byName[m.Name] = &tree{key: m.Key, raw: m.Value}
			t.children = append(t.children, t.byName[m.Name])
		}
	}
}

func (t *tree) text() string {
	if t.kind == 0 {
		return t.raw
	}
	return string(t.appendTo(nil))
}

func (t *tree) appendTo(out []byte) []byte {
	if t.kind == 0 {
		return append(out, t.raw...)
	}
	out = append(out, t.kind)
	for _, piece := range t.pieces {
		out = append(out, piece...)
	}
	for i, child := range t.children {
		if i > 0 {
			out = append(out, ',')
		}
		if t.kind == '{' {
			out = append(append(out, child.key...), ':')
		}
		out = child.appendTo(out)
	}
	return append(out, `"]}`[strings.IndexByte(`"[{`, t.kind)])
}
