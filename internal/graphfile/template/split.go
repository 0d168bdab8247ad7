// Package template finds the ${…} expressions in a string and runs them as jq.
package template

import (
	"errors"
	"strings"
)

// Piece is a stretch of a template: plain text, or the source of one expression.
type Piece struct {
	Text string
	Expr bool
}

// Split cuts text into pieces. There is no escape, so that "$${.price}" is a
// dollar sign and a price; a literal ${ is written ${"${"}.
func Split(text string) ([]Piece, error) {
	var pieces []Piece
	for {
		before, rest, found := strings.Cut(text, "${")
		if before != "" {
			pieces = append(pieces, Piece{Text: before})
		}
		if !found {
			return pieces, nil
		}
		end := closingBrace(rest)
		if end < 0 {
			return nil, errors.New(`"${" is never closed; if the value holds " #", put it in quotes`)
		}
		pieces = append(pieces, Piece{Text: rest[:end], Expr: true})
		text = rest[end+1:]
	}
}

// closingBrace finds the } that ends an expression, passing over those in jq's
// objects, comments and strings, whose \(…) holds expressions again.
func closingBrace(source string) int {
	closers := []byte{'}'}
	for i := 0; i < len(source); i++ {
		switch c, awaited := source[i], closers[len(closers)-1]; {
		case c == awaited:
			if closers = closers[:len(closers)-1]; len(closers) == 0 {
				return i
			}
		case awaited == '"':
			if c == '\\' {
				if i++; i < len(source) && source[i] == '(' {
					closers = append(closers, ')')
				}
			}
		case c == '"':
			closers = append(closers, '"')
		case c == '{':
			closers = append(closers, '}')
		case c == '(' && awaited == ')':
			closers = append(closers, ')')
		case c == '#':
			line := strings.IndexByte(source[i:], '\n')
			if line < 0 {
				return -1
			}
			i += line
		}
	}
	return -1
}
