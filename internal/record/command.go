package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Command is a replay or a resume. An operator stores it, and the next run
// applies it, since only a worker has the graph to check an edit against.
type Command struct {
	N  int       `json:"n"` // commands are applied from the lowest up
	By string    `json:"by,omitempty"`
	At time.Time `json:"at"`

	Replay bool `json:"replay,omitempty"`
	// Fresh begins again from the job's input under a new thread, at least Thread.
	Fresh  bool `json:"fresh,omitempty"`
	Thread int  `json:"thread,omitempty"`

	Set   json.RawMessage `json:"set,omitempty"`   // a compact object
	Merge json.RawMessage `json:"merge,omitempty"` // likewise

	Question *Question       `json:"question,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
}

func (c Command) key() string { return prefixCommand + strconv.Itoa(c.N) }

// Batch returns the change that files the command. It closes the command's
// question, so the caller must make sure that the question is still open.
func (c Command) Batch() Batch {
	var b Batch
	if c.Question != nil {
		b.Delete = []string{c.Question.Key}
	}
	b.put(c.key(), jsonx.Must(c))
	return b
}

// Applied completes b, which holds the command's edit, to the change that carries the command out.
func (c Command) Applied(b Batch) Batch {
	b.Delete = append(b.Delete, c.key())
	if c.Replay {
		b.Delete = append(b.Delete, KeyFailure)
	}
	if c.Question != nil {
		b.Put = append(b.Put, c.Question.answer(c.Answer))
	}
	return b
}

// Refused returns the change that undoes Batch.
func (c Command) Refused() Batch {
	var b Batch
	if c.Question != nil {
		b = c.Question.Open(false)
	}
	b.Delete = []string{c.key()}
	return b
}

// Commands returns those that are waiting, in the order in which to apply them.
func (r Records) Commands() ([]Command, error) {
	var commands []Command
	for _, key := range r.keys(prefixCommand) {
		var c Command
		if _, err := r.read(key, &c); err != nil {
			return nil, err
		}
		if c.key() != key || !objectOrNone(c.Set) || !objectOrNone(c.Merge) {
			return nil, damaged("record %q is incomplete", key)
		}
		commands = append(commands, c)
	}
	slices.SortFunc(commands, func(a, b Command) int { return cmp.Compare(a.N, b.N) })
	return commands, nil
}

func objectOrNone(value json.RawMessage) bool { return len(value) == 0 || value[0] == '{' }

// Fields lists the fields of the state that the command edits.
func (c Command) Fields() []string {
	var names []string
	for _, object := range []json.RawMessage{c.Set, c.Merge} {
		if len(object) > 0 {
			names = append(names, graph.SplitState(string(object)).Names()...)
		}
	}
	return names
}

// Writes returns the command's edits of the wanted fields, as writes to a state of g.
func (c Command) Writes(g *graph.Graph, wanted func(field string) bool) []graph.Write {
	var writes []graph.Write
	for i, object := range []json.RawMessage{c.Set, c.Merge} {
		if len(object) == 0 {
			continue
		}
		edit := graph.SplitState(string(object))
		for _, name := range edit.Names() {
			w := g.Write(g.Spelling(name), json.RawMessage(edit.Field(name)))
			if i == 0 {
				w.Op = graph.Set
			}
			if wanted(name) {
				writes = append(writes, w)
			}
		}
	}
	return writes
}
