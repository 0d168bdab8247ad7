package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/cairn/cairn/internal/base/textfile"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
)

// entry is one job's input, and where it starts in its file.
type entry struct {
	input json.RawMessage
	line  int
	item  int // from 1 in an array, which may be all on one line; else 0
}

func (e entry) place() string {
	if e.item > 0 {
		return fmt.Sprintf("line %d (item %d)", e.line, e.item)
	}
	return fmt.Sprintf("line %d", e.line)
}

// id reads the job's id from a field. A number keeps the digits it was written with.
func (e entry) id(field string) (string, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(e.input, &fields); err != nil {
		return "", err
	}
	value, ok := fields[field]
	if !ok {
		return "", fmt.Errorf("there is no field %q for the id", field)
	}
	id := string(value)
	switch kind := jsonx.Kind(value); kind {
	case "a number":
	case "a string":
		_ = json.Unmarshal(value, &id) // it has been parsed once
	default:
		return "", fmt.Errorf("field %q is %s; an id is a string or a number", field, kind)
	}
	return id, wire.CheckID(id)
}

// parseFile reads an array of objects, or objects one after another: a single
// one, JSON Lines, or the indented objects that jq prints.
func parseFile(data []byte) ([]entry, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	p := &parser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	switch rest := p.skip(whiteSpace); {
	case len(rest) == 0:
		return nil, errors.New("it is empty")
	case rest[0] == '[':
		return p.array()
	}
	var entries []entry
	for len(p.skip(whiteSpace)) > 0 {
		e, err := p.object(0)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

const whiteSpace = " \t\r\n"

type parser struct {
	text    []byte
	decoder *json.Decoder
	// line is that of offset, which only moves forward, so that counting stays linear.
	offset, line int
}

// skip moves the line count past the decoder's place and any filler after it, and returns the text from there.
func (p *parser) skip(filler string) []byte {
	rest := bytes.TrimLeft(p.text[max(int(p.decoder.InputOffset()), p.offset):], filler)
	next := len(p.text) - len(rest)
	p.line += bytes.Count(p.text[p.offset:next], []byte("\n"))
	p.offset = next
	return rest
}

func (p *parser) array() ([]entry, error) {
	_, _ = p.decoder.Token() // the bracket that the caller saw
	opened, entries := p.line, []entry{}
	for p.decoder.More() && len(p.skip(whiteSpace+",")) > 0 {
		e, err := p.object(len(entries) + 1)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	p.skip(whiteSpace)
	if _, err := p.decoder.Token(); err != nil {
		return nil, fmt.Errorf("line %d: the array that opens on line %d is not closed", p.line, opened)
	}
	if len(p.skip(whiteSpace)) > 0 {
		return nil, fmt.Errorf("line %d: more text follows the array on line %d; use one array, or one object a line", p.line, opened)
	}
	return entries, nil
}

func (p *parser) object(item int) (entry, error) {
	e := entry{line: p.line, item: item}
	var raw json.RawMessage
	err := p.decoder.Decode(&raw)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("not valid JSON: the file ends before the value does")
	} else if err != nil {
		err = fmt.Errorf("not valid JSON: %w%s", err, p.whereBroken())
	} else {
		e.input, err = jsonx.Object(raw)
	}
	if err != nil {
		return e, fmt.Errorf("%s: %w", e.place(), err)
	}
	return e, nil
}

// whereBroken names the line of a syntax error, if the value began on an earlier one.
// The text is scanned again, since a decoder's own offsets leave out what Token read.
func (p *parser) whereBroken() string {
	rest := p.text[p.offset:]
	var first json.RawMessage
	syntax, ok := errors.AsType[*json.SyntaxError](json.NewDecoder(bytes.NewReader(rest)).Decode(&first))
	if !ok {
		return ""
	}
	if later := bytes.Count(rest[:max(syntax.Offset-1, 0)], []byte("\n")); later > 0 {
		return fmt.Sprintf(" (noticed on line %d)", p.line+later)
	}
	return ""
}
