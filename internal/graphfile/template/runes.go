package template

import (
	"slices"
	"sort"
	"unicode/utf8"
	"unsafe"
)

const (
	markEvery = 128 // bytes
	mostTexts = 64
)

// runeIndex says where a text's characters are. Like jq, it counts a byte that is no UTF-8 as one.
type runeIndex struct {
	text  string
	marks []mark // from the start of the text to its end
}

// mark is the start of a character, and how many come before it.
type mark struct{ offset, runes int }

func indexRunes(text string) *runeIndex {
	marks := make([]mark, 1, len(text)/markEvery+2)
	for at := (mark{}); at.offset < len(text); {
		end := min(at.offset+markEvery, len(text))
		for most := min(end+utf8.UTFMax-1, len(text)); end < most && !utf8.RuneStart(text[end]); {
			end++
		}
		at = mark{end, at.runes + utf8.RuneCountInString(text[at.offset:end])}
		marks = append(marks, at)
	}
	return &runeIndex{text, marks}
}

// seek returns the first character that is far enough, or else the text's end.
func (x *runeIndex) seek(enough func(mark) bool) mark {
	at := x.marks[max(sort.Search(len(x.marks), func(i int) bool { return enough(x.marks[i]) })-1, 0)]
	for !enough(at) && at.offset < len(x.text) {
		_, width := utf8.DecodeRuneInString(x.text[at.offset:])
		at = mark{at.offset + width, at.runes + 1}
	}
	return at
}

// stretch is a run of an indexed text's characters.
type stretch struct {
	index         *runeIndex
	first, length int
}

// locate finds a string that shares the text's memory. So what is left of a text
// after a slice, which a recursive function passes on, needs no index of its own.
func (x *runeIndex) locate(s string) (stretch, bool) {
	offset := address(s) - address(x.text) // wraps around for a string that lies before
	if offset > uintptr(len(x.text)) || int(offset)+len(s) > len(x.text) {
		return stretch{}, false
	}
	start, end := int(offset), int(offset)+len(s)
	from, to := x.seek(func(m mark) bool { return m.offset >= start }), x.seek(func(m mark) bool { return m.offset >= end })
	return stretch{x, from.runes, to.runes - from.runes}, from.offset == start && to.offset == end
}

// address is stable, since these strings are on the heap, and an index keeps its own alive.
func address(s string) uintptr { return uintptr(unsafe.Pointer(unsafe.StringData(s))) }

func (s stretch) slice(from, to int) string {
	offset := func(n int) int { return s.index.seek(func(m mark) bool { return m.runes >= s.first+n }).offset }
	return s.index.text[offset(from):offset(to)]
}

// runeIndexes are those of one evaluation, the last used first.
type runeIndexes []*runeIndex

func (all *runeIndexes) find(s string) stretch {
	for i, x := range *all {
		if found, ok := x.locate(s); ok {
			copy((*all)[1:], (*all)[:i])
			(*all)[0] = x
			return found
		}
	}
	// An index keeps its text in memory, which the expression may be done with.
	keep := 0
	for held := len(s); keep < min(len(*all), mostTexts-1); keep++ {
		if held += len((*all)[keep].text); held > MaxBytes {
			break
		}
	}
	x := indexRunes(s)
	*all = slices.Insert(slices.Delete(*all, keep, len(*all)), 0, x)
	return stretch{x, 0, x.marks[len(x.marks)-1].runes}
}
