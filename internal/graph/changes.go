package graph

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

// writeOverhead is about what a stored write takes beside its path and its value.
const writeOverhead = 48

// Changes returns the small writes that turn the text of a field into exactly another, so that a value which
// grows or changes deep inside costs only what changed. It returns false if setting the field is as cheap.
//
// Without byIndex, no write names a place in a list. Such writes keep their meaning if the field is edited under them.
func Changes(field, was, is string, byIndex bool) ([]Write, bool) {
	if len(was) < WorthShrinking || is == "" {
		return nil, false
	}
	c := changes{field: field, byIndex: byIndex}
	found := c.within(nil, was, is)
	return c.writes, found
}

type changes struct {
	field   string
	byIndex bool
	writes  []Write
	size    int
}

func (c *changes) add(at []json.RawMessage, w Write) {
	w.Field, w.At = c.field, slices.Clone(at)
	c.writes, c.size = append(c.writes, w), c.size+writeOverhead+len(c.field)+len(w.Value)
	for _, step := range at {
		c.size += len(step)
	}
}

func (c *changes) value(at []json.RawMessage, was, is string) {
	if !c.within(at, was, is) {
		c.add(at, Write{Op: Set, Value: json.RawMessage(is)})
	}
}

// within adds the changes inside a value, unless they outweigh it.
func (c *changes) within(at []json.RawMessage, was, is string) bool {
	if was == is {
		return true
	}
	count, size, found := len(c.writes), c.size, false
	switch {
	case len(is) < writeOverhead || was[0] != is[0]:
	case is[0] == '"':
		var rest string
		if rest, found = strings.CutPrefix(is, was[:len(was)-1]); found {
			c.add(at, Write{Op: Extend, Value: json.RawMessage(`"` + rest)})
		}
	case is[0] == '[':
		found = c.list(at, was, is)
	case is[0] == '{':
		found = c.object(at, was, is)
	}
	if found && c.size-size < len(is) {
		return true
	}
	c.writes, c.size = c.writes[:count], size
	return false
}

func (c *changes) list(at []json.RawMessage, was, is string) bool {
	if added, ok := addedItems(was, is); ok {
		c.add(at, Write{Op: Append, Value: json.RawMessage(added)})
		return true
	} else if !c.byIndex {
		return false
	}
	old, now := jsonx.Items(was), jsonx.Items(is)
	// A queue loses items at its front, and may gain some at its end.
	if gone := slices.Index(old, now[0]); gone > 0 && len(old)-gone <= len(now) && slices.Equal(old[gone:], now[:len(old)-gone]) {
		c.add(at, Write{Op: Splice, Drop: gone, Value: json.RawMessage("[]")})
		old = old[gone:]
	}
	for len(old) != len(now) && min(len(old), len(now)) > 0 && old[len(old)-1] == now[len(now)-1] {
		old, now = old[:len(old)-1], now[:len(now)-1]
	}
	both := min(len(old), len(now))
	for i := range both {
		if old[i] != now[i] {
			c.value(append(at, json.RawMessage(strconv.Itoa(i))), old[i], now[i])
		}
	}
	if len(old) != len(now) {
		c.add(at, Write{Op: Splice, Index: both, Drop: len(old) - both, Value: json.RawMessage("[" + strings.Join(now[both:], ",") + "]")})
	}
	return true
}

// object gives up where writes could not give the same text: if members have moved, or two have one name.
func (c *changes) object(at []json.RawMessage, was, is string) bool {
	old, oldPlaces := membersOf(was)
	now, places := membersOf(is)
	if len(oldPlaces) != len(old) || len(places) != len(now) {
		return false
	}
	for _, m := range old {
		if _, stays := places[m.Name]; !stays {
			c.add(append(at, json.RawMessage(m.Key)), Write{Op: Delete})
		}
	}
	last := -1
	for i, m := range now {
		switch from, stays := oldPlaces[m.Name]; {
		case !stays:
			c.add(append(at, json.RawMessage(m.Key)), Write{Op: Set, Index: i, Value: json.RawMessage(m.Value)})
		case from < last || old[from].Key != m.Key:
			return false
		default:
			if last = from; old[from].Value != m.Value {
				c.value(append(at, json.RawMessage(m.Key)), old[from].Value, m.Value)
			}
		}
	}
	return true
}

func membersOf(object string) (members []jsonx.Field, places map[string]int) {
	members = jsonx.Fields(object)
	places = make(map[string]int, len(members))
	for i, m := range members {
		places[m.Name] = i
	}
	return members, places
}
