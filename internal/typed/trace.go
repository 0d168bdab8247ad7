package typed

import (
	"maps"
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
		for _, m := range members(item) {
			if from, ok := had[m]; ok && from >= 0 && has[m] == to && !t.taken[from] {
				votes[from]++
				most = max(most, votes[from])
			}
		}
		maps.DeleteFunc(votes, func(_, count int) bool { return count < most })
		for from := range votes {
			if len(votes) == 1 {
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
func soleHolders(items []string) map[member]int {
	holders := map[member]int{}
	for i, item := range items {
		if item[0] != '{' {
			continue
		}
		for _, m := range members(item) {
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
// An item that has kept none of several values may as well have been replaced, and is in doubt.
func (t *tracer) inPlace() (doubtful []int) {
	for i, taken := range t.taken {
		if taken {
			continue
		}
		t.pair(i, i)
		if t.before[i][0] != '{' {
			continue
		}
		held, now := slices.DeleteFunc(members(t.before[i]), func(m member) bool { return jsonx.IsZero(m.value) }), members(t.after[i])
		if len(held) > 1 && !slices.ContainsFunc(held, func(m member) bool { return slices.Contains(now, m) }) {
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
