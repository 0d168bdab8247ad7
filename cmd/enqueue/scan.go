package main

import (
	"bufio"
	"errors"
	"io"
)

// scanner cuts JSON values from a stream, and holds only the one that it is at.
// A json.Decoder would hold all of a value, and its white space, however long.
type scanner struct {
	in   *bufio.Reader
	line int
	err  error // of a read, other than the end

	// value has one byte for each run of white space, which size leaves out, as the limit on an input does.
	value  []byte
	size   int
	breaks []lineStart // within value

	depth           int
	quoted, escaped bool
}

type lineStart struct{ offset, line int }

// buffered returns the next stretch of the text, which is empty at the end.
func (s *scanner) buffered() []byte {
	if s.err != nil {
		return nil
	}
	if _, err := s.in.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	text, _ := s.in.Peek(s.in.Buffered())
	return text
}

func (s *scanner) drop(n int) { _, _ = s.in.Discard(n) } // they are buffered

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// peek passes over white space, and returns the byte after it.
func (s *scanner) peek() (c byte, ok bool) {
	for text := s.buffered(); len(text) > 0; text = s.buffered() {
		for i, c := range text {
			if !isSpace(c) {
				s.drop(i)
				return c, true
			} else if c == '\n' {
				s.line++
			}
		}
		s.drop(len(text))
	}
	return 0, false
}

func (s *scanner) begin() {
	*s = scanner{in: s.in, line: s.line, err: s.err, value: s.value[:0], breaks: s.breaks[:0]}
}

// read goes on to the value's closing bracket or the end of the text, and returns false if
// the size passes most before that. It checks no syntax, and so may read past a mistake.
func (s *scanner) read(most int) bool {
	for text := s.buffered(); len(text) > 0; text = s.buffered() {
		for i, c := range text {
			if s.size > most {
				s.drop(i)
				return false
			}
			if s.take(c) {
				s.drop(i + 1)
				return true
			}
		}
		s.drop(len(text))
	}
	return true
}

func (s *scanner) take(c byte) (last bool) {
	switch {
	case s.escaped:
		s.escaped = false
	case s.quoted:
		s.quoted, s.escaped = c != '"', c == '\\'
	case c == '"':
		s.quoted = true
	case c == '{', c == '[':
		s.depth++
	case c == '}', c == ']':
		s.depth--
		last = s.depth <= 0
	case isSpace(c):
		s.space(c)
		return false
	}
	s.value = append(s.value, c)
	s.size++
	return last
}

func (s *scanner) space(c byte) {
	if !isSpace(s.value[len(s.value)-1]) {
		s.value = append(s.value, c)
	}
	if c != '\n' {
		return
	}
	s.line++
	if n := len(s.breaks); n > 0 && s.breaks[n-1].offset == len(s.value) {
		s.breaks = s.breaks[:n-1]
	}
	s.breaks = append(s.breaks, lineStart{len(s.value), s.line})
}

// laterLine returns the line of a byte of the value, or 0 if that is the value's first line.
func (s *scanner) laterLine(offset int) (line int) {
	for _, start := range s.breaks {
		if start.offset <= offset {
			line = start.line
		}
	}
	return line
}
