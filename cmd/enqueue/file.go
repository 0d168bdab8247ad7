package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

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
// It calls limit only for an input over the default limit, and then once.
func parseFile(from io.Reader, limit func() (int, error)) ([]entry, error) {
	p := &parser{scanner: scanner{in: bufio.NewReaderSize(textfile.Reader(from), 64<<10), line: 1}, limit: sync.OnceValues(limit)}
	entries, err := p.file()
	if err = cmp.Or(p.err, err); err != nil {
		return nil, err
	}
	return entries, nil
}

type parser struct {
	scanner
	limit func() (int, error)
}

func (p *parser) file() ([]entry, error) {
	first, more := p.peek()
	if !more {
		return nil, errors.New("it is empty")
	} else if first == '[' {
		return p.array()
	}
	var entries []entry
	for ; more; _, more = p.peek() {
		e, err := p.object(0)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (p *parser) array() ([]entry, error) {
	p.drop(1) // the bracket that the caller saw
	opened, entries := p.line, []entry{}
	for c, more := p.peek(); c != ']'; c, more = p.peek() {
		if more && c != '}' && len(entries) > 0 {
			if c != ',' {
				return nil, fmt.Errorf("%s: not valid JSON: expected comma after array element", entry{line: p.line, item: len(entries) + 1}.place())
			}
			p.drop(1)
			_, more = p.peek()
		}
		if !more || c == '}' {
			return nil, fmt.Errorf("line %d: the array that opens on line %d is not closed", p.line, opened)
		}
		e, err := p.object(len(entries) + 1)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	p.drop(1)
	if _, more := p.peek(); more {
		return nil, fmt.Errorf("line %d: more text follows the array on line %d; use one array, or one object a line", p.line, opened)
	}
	return entries, nil
}

func (p *parser) object(item int) (entry, error) {
	e := entry{line: p.line, item: item}
	var err error
	if e.input, err = p.input(); err != nil {
		return e, fmt.Errorf("%s: %w", e.place(), err)
	}
	return e, nil
}

func (p *parser) input() (json.RawMessage, error) {
	p.begin()
	if ended := p.read(wire.DefaultInputBytes); p.size > wire.DefaultInputBytes {
		if err := p.readLarge(ended); err != nil {
			return nil, err
		}
	}
	input, err := jsonx.Object(p.value)
	if err != nil {
		return nil, cmp.Or(p.mistake(), err)
	}
	return input, nil
}

// readLarge reads the rest of an input that is over the default limit, if the stream takes it.
func (p *parser) readLarge(ended bool) error {
	// A bracket or a quote that is left open makes an input of all the lines that follow.
	if err := p.mistake(); err != nil && !errors.Is(err, errCutShort) {
		return err
	}
	limit, err := p.limit()
	if err != nil {
		return fmt.Errorf("the input is over the default limit of %d bytes, and NATS cannot be asked for a higher one: %w", wire.DefaultInputBytes, err)
	}
	// It reads a little further, to tell by how much a near miss is over.
	if most := limit + wire.DefaultInputBytes; !ended && !p.read(most) {
		err = fmt.Errorf("the input is over %d bytes; the limit is %d", most, limit)
	} else if p.size > limit {
		err = fmt.Errorf("the input is %d bytes; the limit is %d", p.size, limit)
	}
	if err != nil {
		if mistake := p.mistake(); mistake != nil && !errors.Is(mistake, errCutShort) {
			return mistake
		}
	}
	return err
}

var errCutShort = errors.New("not valid JSON: the file ends before the value does")

// mistake says why what has been read does not begin with an object.
func (p *parser) mistake() error {
	var first json.RawMessage
	err := json.NewDecoder(bytes.NewReader(p.value)).Decode(&first)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if line := p.laterLine(int(syntax.Offset) - 1); line > 0 {
			return fmt.Errorf("not valid JSON: %w (noticed on line %d)", err, line)
		}
		return fmt.Errorf("not valid JSON: %w", err)
	} else if err != nil {
		return errCutShort
	}
	_, err = jsonx.Object(first)
	return err
}
