package engine

import (
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

// A frame's state is stored as a base and a log of each step's writes. Once the
// log outweighs the state it is folded into a new base, so both the bytes sent
// and the bytes kept stay linear in what changed.
const logSlack = 64 << 10

// load reads the frame's cursor and state, and reports whether it has any.
func (f *frame) load() (bool, error) {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	var err error
	f.cursor, f.state, f.logBytes, err = f.r.records.frame(f.path, f.r.job.Input, f.graph)
	return f.state != nil, err
}

// frame folds a frame's records. The state is nil if there are none. g may be nil.
func (r Records) frame(path string, input []byte, g *Graph) (c cursor, state *State, logBytes int, err error) {
	if r[KeyDamaged] != nil {
		return c, nil, 0, damaged("the job's own fields were missing or unreadable")
	}
	found, err := r.read(prefixCursor+path, &c)
	switch {
	case err != nil:
		return c, nil, 0, err
	case !found && (r[logKey(path, 0)] != nil || r[prefixBase+path] != nil):
		return c, nil, 0, damaged("record %q is missing", prefixCursor+path)
	case !found:
		return c, nil, 0, nil
	case !c.complete(path):
		return c, nil, 0, damaged("record %q is incomplete", prefixCursor+path)
	}
	if c.Base {
		input = r[prefixBase+path]
	}
	if state, err = ParseState(input); err != nil {
		return c, nil, 0, damaged("the first state is %v", err)
	}
	if g != nil {
		state = g.adopt(state)
	}
	var log []Write
	for n := c.LogFrom; n < c.LogTo; n++ {
		var writes []Write
		if found, err := r.read(logKey(path, n), &writes); err != nil {
			return c, nil, 0, err
		} else if !found {
			return c, nil, 0, damaged("record %q is missing", logKey(path, n))
		}
		log = append(log, writes...)
		logBytes += len(r[logKey(path, n)])
	}
	if state, err = state.Apply(log); err != nil {
		return c, nil, 0, damaged("%v", err)
	}
	return c, state, logBytes, nil
}

// complete checks what every stored cursor holds. One that has lost fields would
// otherwise read as a finished job, or as the job's input with no writes.
func (c cursor) complete(path string) bool {
	switch {
	case c.Version < 1, len(c.Visits) == 0, c.LogFrom > c.LogTo:
		return false
	case c.Step == 0 && len(c.Due) == 0:
		return false
	}
	fromInput := path == "" && c.Thread == 0 && c.LogFrom == 0 && c.LogTo >= c.Step
	return c.Base || fromInput
}

// advance moves the frame to next, which is its state after writes.
func (f *frame) advance(next *State, writes []Write) {
	f.state = next
	size := len("[]")
	for _, w := range writes {
		size += len(`{"field":"","op":"append","value":},`) + len(w.Field) + len(w.Value)
	}
	entry := append(make([]byte, 0, size), '[')
	for i, w := range writes {
		if i > 0 {
			entry = append(entry, ',')
		}
		entry = jsonx.Begin(entry).Text("field", w.Field).Text("op", string(w.Op)).Raw("value", w.Value).End()
	}
	entry = append(entry, ']')
	if f.logBytes += len(entry); f.logBytes > 2*next.size+logSlack {
		f.dropLog()
		f.rebase()
		return
	}
	f.unsaved.put(logKey(f.path, f.cursor.LogTo), entry)
	f.cursor.LogTo++
}

func (f *frame) dropLog() {
	for n := f.cursor.LogFrom; n < f.cursor.LogTo; n++ {
		f.unsaved.Delete = append(f.unsaved.Delete, logKey(f.path, n))
	}
	f.cursor.LogFrom, f.logBytes = f.cursor.LogTo, 0
}

func (f *frame) rebase() {
	f.cursor.Base = true
	f.unsaved.put(prefixBase+f.path, f.state.JSON())
}

// dropTasks deletes what the frame's tasks and their subgraphs left, except
// effects. It scans every record, so a subgraph leaves most of it to the root.
func (f *frame) dropTasks() {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	if f.parent != nil {
		f.unsaved.Delete = append(f.unsaved.Delete, f.r.questionsUnder(f.path)...)
		return
	}
	for key := range f.r.records {
		if _, path, _ := strings.Cut(key, ":"); strings.HasPrefix(path, "/") {
			f.unsaved.Delete = append(f.unsaved.Delete, key)
		}
	}
}

// take returns the unsaved changes with the cursor, for the caller to commit.
func (f *frame) take() Batch {
	b := f.unsaved
	f.unsaved = Batch{}
	b.put(prefixCursor+f.path, f.cursor.encode())
	b.Progress = true
	return b
}

func (f *frame) save() error { return f.r.commit(f.take()) }

// under reports whether path is the task or frame at prefix, or lies within it.
func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/' || rest[0] == '?')
}
