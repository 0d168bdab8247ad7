package typed

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/cairn/cairn/internal/jsonx"
)

// trace finds where each item of a list came from, when a node has changed the list from before to after.
// An origin of -1 means a new item. doubtful has the items of before whose fate cannot be told.
func trace(before, after []string) (origins, doubtful []int) {
	t := tracer{before: before, after: after, origins: slices.Repeat([]int{-1}, len(after)), taken: make([]bool, len(before))}
	t.byValue()
	t.byMembers()
	if len(after) >= len(before) && !t.moved() {
		return t.origins, t.inPlace()
	}
	return t.origins, t.rest()
}

type tracer struct {
	before, after []string
	origins       []int
	taken         []bool
}

func (t *tracer) pair(from, to int) { t.origins[to], t.taken[from] = from, true }

func (t *tracer) moved() bool {
	for to, from := range t.origins {
		if from >= 0 && from != to {
			return true
		}
	}
	return false
}

// places lists where the items that are not yet paired stand, by their text.
func (t *tracer) places() (before, after map[string][]int) {
	before, after = map[string][]int{}, map[string][]int{}
	for i, item := range t.before {
		if !t.taken[i] {
			before[item] = append(before[item], i)
		}
	}
	for i, item := range t.after {
		if t.origins[i] < 0 {
			after[item] = append(after[item], i)
		}
	}
	return before, after
}

// byValue pairs the items that are unchanged. Equal ones keep their order, if there are as many as there were.
func (t *tracer) byValue() {
	before, after := t.places()
	for item, from := range before {
		if to := after[item]; len(to) == len(from) {
			for i := range to {
				t.pair(from[i], to[i])
			}
		}
	}
}

// byMembers pairs a changed item with the one that it shares most telling members with, such as an id.
// A member tells if only one item had its value, and only one has it now.
func (t *tracer) byMembers() {
	had, has := soleHolders(t.before), soleHolders(t.after)
	claims := map[int][]int{}
	for to, item := range t.after {
		if t.origins[to] >= 0 || item[0] != '{' {
			continue
		}
		votes, most := map[int]int{}, 0
		for _, m := range jsonx.Fields(item) {
			if from, ok := had[m]; ok && from >= 0 && has[m] == to && !t.taken[from] {
				votes[from]++
				most = max(most, votes[from])
			}
		}
		maps.DeleteFunc(votes, func(_, count int) bool { return count < most })
		for from := range votes {
			if len(votes) == 1 && alike(t.before[from], item) && (from == to || !renamed(t.before[from], item)) {
				claims[from] = append(claims[from], to)
			}
		}
	}
	for from, to := range claims {
		if len(to) == 1 {
			t.pair(from, to[0])
		}
	}
}

// soleHolders maps each member to the item that has it, or to -1 if several do.
func soleHolders(items []string) map[jsonx.Field]int {
	holders := map[jsonx.Field]int{}
	for i, item := range items {
		if item[0] != '{' {
			continue
		}
		for _, m := range jsonx.Fields(item) {
			if _, shared := holders[m]; shared {
				holders[m] = -1
			} else {
				holders[m] = i
			}
		}
	}
	return holders
}

// inPlace pairs what is left by position, in a list where nothing has moved or gone.
// An item that is unlike what stood there may as well have replaced it, and is in doubt.
func (t *tracer) inPlace() (doubtful []int) {
	for i, taken := range t.taken {
		if taken {
			continue
		}
		if t.pair(i, i); !alike(t.before[i], t.after[i]) {
			doubtful = append(doubtful, i)
		}
	}
	return doubtful
}

// rest pairs equal items as far as they go. Which of them went is then in doubt, and so is
// any other item that is left, if the list has one that may be a changed form of it.
func (t *tracer) rest() (doubtful []int) {
	before, after := t.places()
	for item, from := range before {
		to := after[item]
		for i := range min(len(from), len(to)) {
			t.pair(from[i], to[i])
		}
		if len(to) > 0 && len(from) > 1 {
			doubtful = append(doubtful, from...)
		}
	}
	if slices.Contains(t.origins, -1) {
		for i, taken := range t.taken {
			if !taken {
				doubtful = append(doubtful, i)
			}
		}
	}
	return doubtful
}

var idName = regexp.MustCompile(`^(?i:id|uuid|sku|key)$|(_id|[a-z]Id|[a-z]ID)$`)

// held returns an object's members that are not zero, and those of them that are named like ids.
func held(object string) (all, ids []jsonx.Field) {
	for _, m := range jsonx.Fields(object) {
		if jsonx.IsZero(m.Value) {
			continue
		}
		if all = append(all, m); idName.MatchString(m.Name) {
			ids = append(ids, m)
		}
	}
	return all, ids
}

// alike reports whether after passes for before, changed: it has kept its ids or, with none, at least half of several values.
func alike(before, after string) bool {
	all, ids := held(before)
	now := map[jsonx.Field]bool{}
	for _, m := range jsonx.Fields(after) {
		now[m] = true
	}
	changed := func(list []jsonx.Field) int {
		return len(slices.DeleteFunc(list, func(m jsonx.Field) bool { return now[m] }))
	}
	if len(ids) > 0 {
		return changed(ids) == 0
	}
	return len(all) < 2 || 2*changed(all) <= len(all)
}

// renamed reports whether an item with no ids has lost one of its strings, which may be what told it from another.
func renamed(before, after string) bool {
	all, ids := held(before)
	now := jsonx.Fields(after)
	return len(ids) == 0 && slices.ContainsFunc(all, func(m jsonx.Field) bool { return m.Value[0] == '"' && !slices.Contains(now, m) })
}

// identity is what an item is known by in another list: its ids, or else all of it.
func identity(item string) string {
	if _, ids := held(item); len(ids) > 0 {
		return fmt.Sprint(ids)
	}
	return item
}
