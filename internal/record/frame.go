package record

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// A frame's state is stored as a base and a log of each step's writes. Once the
// log outweighs the state it is folded into a new base, so both the bytes sent
// and the bytes kept stay linear in what changed.
const (
	logSlack = 64 << 10
	// restingSlack is for a frame that begins to wait, since each of its runs reads the whole log.
	restingSlack = 1 << 10
)

func logKey(path string, n int) string { return prefixLog + path + "@" + strconv.Itoa(n) }

// Frame is the checkpoint of one run of one graph, in memory. Its methods
// gather the changes that they make, and Take hands those over for storing.
type Frame struct {
	Path   string
	Cursor Cursor
	State  *graph.State // nil until the frame has begun

	logBytes int
	unsaved  Batch
}

// Frame folds the records of the frame at path. input is the job's. g may be nil.
// With an error, the cursor still has what could be read of it.
func (r Records) Frame(path string, input []byte, g *graph.Graph) (f Frame, err error) {
	f.Path = path
	if r[KeyDamaged] != nil {
		return f, damaged("the job's own fields were missing or unreadable")
	}
	if !r.HasFrame(path) {
		if r[logKey(path, 0)] != nil || r[prefixBase+path] != nil {
			return f, damaged("record %q is missing", prefixCursor+path)
		}
		return f, nil
	}
	if f.Cursor, err = r.Cursor(path); err != nil {
		return f, err
	}
	if !f.Cursor.complete(path) {
		return f, damaged("record %q is incomplete", prefixCursor+path)
	}
	if f.Cursor.Base {
		input = r[prefixBase+path]
	}
	base, err := graph.ParseState(input)
	if err != nil {
		return f, damaged("the first state is %v", err)
	}
	if g != nil {
		base = g.Adopt(base)
	}
	var log []graph.Write
	for n := f.Cursor.LogFrom; n < f.Cursor.LogTo; n++ {
		var writes []graph.Write
		if found, err := r.read(logKey(path, n), &writes); err != nil {
			return f, err
		} else if !found {
			return f, damaged("record %q is missing", logKey(path, n))
		}
		log = append(log, writes...)
		f.logBytes += len(r[logKey(path, n)])
	}
	if f.State, err = base.Apply(log); err != nil {
		return f, damaged("%v", err)
	}
	return f, nil
}

// Begin starts a thread at a cursor and a state, in place of any that the frame had.
func (f *Frame) Begin(c Cursor, state *graph.State) {
	f.dropLog()
	f.Cursor, f.State = c, state
	// Only the first thread of the job's own frame can start from the input.
	if f.Path != "" || c.Thread > 0 {
		f.Rebase()
	}
}

// Advance moves the frame to next, which is its state after writes.
func (f *Frame) Advance(next *graph.State, writes []graph.Write, format Format) {
	for _, w := range writes {
		if w.Replaces() {
			delete(f.Cursor.Lacks, w.Field)
		}
	}
	if format.SavesSpace() {
		writes = smallest(f.State, next, writes)
	}
	f.State = next
	entry := encodeWrites(writes)
	if f.logBytes += len(entry); f.logBytes > 2*next.Size()+logSlack {
		f.dropLog()
		f.Rebase()
		return
	}
	f.unsaved.put(logKey(f.Path, f.Cursor.LogTo), entry)
	f.Cursor.LogTo++
}

// smallest replaces the writes to each large field with what they changed in it.
func smallest(state, next *graph.State, writes []graph.Write) []graph.Write {
	var changes []graph.Write
	var replaced map[string]bool
	for _, w := range writes {
		if _, seen := replaced[w.Field]; seen || w.Op == graph.Append || len(state.Field(w.Field)) < graph.WorthShrinking {
			continue
		} else if replaced == nil {
			replaced = map[string]bool{}
		}
		within, found := graph.Changes(w.Field, state.Field(w.Field), next.Field(w.Field), true)
		changes, replaced[w.Field] = append(changes, within...), found
	}
	if replaced == nil {
		return writes
	}
	return append(slices.DeleteFunc(slices.Clone(writes), func(w graph.Write) bool { return replaced[w.Field] }), changes...)
}

// Compact folds a log that is much longer than its state into a new base, and reports whether it did.
func (f *Frame) Compact() bool {
	if f.logBytes+(f.Cursor.LogTo-f.Cursor.LogFrom)*len(f.Path+"w:@000") <= f.State.Size()+restingSlack {
		return false
	}
	f.dropLog()
	f.Rebase()
	return true
}

func encodeWrites(writes []graph.Write) []byte {
	size := len("[]")
	for _, w := range writes {
		size += len(`{"field":"","op":"append","value":},`) + len(w.Field) + len(w.Value)
	}
	entry := append(make([]byte, 0, size), '[')
	for i, w := range writes {
		if i > 0 {
			entry = append(entry, ',')
		}
		m := jsonx.Begin(entry).Text("field", w.Field).Text("op", string(w.Op)).Raw("value", w.Value)
		if len(w.At) > 0 {
			m = m.Raw("at", jsonx.Must(w.At))
		}
		entry = m.Int("index", int64(w.Index)).Int("drop", int64(w.Drop)).End()
	}
	return append(entry, ']')
}

func (f *Frame) dropLog() {
	for n := f.Cursor.LogFrom; n < f.Cursor.LogTo; n++ {
		f.unsaved.Delete = append(f.unsaved.Delete, logKey(f.Path, n))
	}
	f.Cursor.LogFrom, f.logBytes = f.Cursor.LogTo, 0
}

// Rebase stores the whole state as the start of the log, which must be empty.
func (f *Frame) Rebase() {
	f.Cursor.Base = true
	f.unsaved.put(prefixBase+f.Path, f.State.JSON())
}

// Drop deletes records with the frame's next batch.
func (f *Frame) Drop(keys ...string) { f.unsaved.Delete = append(f.unsaved.Delete, keys...) }

// Put stores records with the frame's next batch.
func (f *Frame) Put(records ...Record) { f.unsaved.Put = append(f.unsaved.Put, records...) }

// DropTask deletes the record of the task at path.
func (f *Frame) DropTask(path string) { f.Drop(prefixTask + path) }

// Unsaved reports whether the state has changed since the last Take.
func (f *Frame) Unsaved() bool { return len(f.unsaved.Put) > 0 }

// Take returns the cursor with the changes that it assumes, for the caller to commit.
func (f *Frame) Take() Batch {
	b := f.unsaved
	f.unsaved = Batch{}
	b.put(prefixCursor+f.Path, f.Cursor.encode())
	b.Progress = true
	return b
}

// OfTasks lists what the job's tasks and their subgraphs have stored, except effects and what undos need. It scans every record.
func (r Records) OfTasks() []string {
	var keys []string
	forUndos := r.forUndos()
	for key := range r {
		if _, path, _ := strings.Cut(key, ":"); strings.HasPrefix(path, "/") && !forUndos(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// OfThread lists what a fresh replay drops: all but what tells of the job as a whole, the effects that can be read, and what undos need.
func (r Records) OfThread() []string {
	var keys []string
	forUndos := r.forUndos()
	for key := range r {
		id, isEffect := strings.CutPrefix(key, prefixEffect)
		if isEffect {
			_, _, err := r.Effect(id)
			isEffect = err == nil
		}
		kept := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		if !isEffect && !forUndos(key) && !slices.ContainsFunc([]string{prefixHistory, prefixStep, prefixAskings, prefixOutline, prefixSecret, KeyLabels, KeyRetrace, keyUsage}, kept) {
			keys = append(keys, key)
		}
	}
	return keys
}
