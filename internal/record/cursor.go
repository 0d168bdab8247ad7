package record

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/progress"
)

// Cursor is where a frame stands. It is rewritten with every step.
type Cursor struct {
	Version int            `json:"version"`
	Thread  int            `json:"thread,omitempty"`
	Step    int            `json:"step,omitempty"` // steps merged in this thread
	Due     []Due          `json:"due,omitempty"`
	Joins   []Due          `json:"joins,omitempty"` // reached, and waiting for other branches
	Visits  map[string]int `json:"visits,omitempty"`
	// Ends has, by id, the nodes whose last visit was a fan-out or went to a handler.
	Ends map[string]VisitEnd `json:"ends,omitempty"`
	// Outline is the digest of the graph's outline when the frame last ran. graph.Drift has the other two.
	Outline string            `json:"outline,omitempty"`
	Moved   map[string]int    `json:"moved,omitempty"`
	Lacks   map[string]string `json:"lacks,omitempty"`
	// Excused has the nodes that an operator has let the job go on without, or without whose effects.
	Excused []string `json:"excused,omitempty"`

	// Routing means that Due has run and merged, and only its successors are unknown.
	Routing bool `json:"routing,omitempty"`
	// Caught means that the graph's handler has had its one turn.
	Caught bool `json:"caught,omitempty"`

	Base    bool `json:"base,omitempty"`
	LogFrom int  `json:"log_from,omitempty"`
	LogTo   int  `json:"log_to,omitempty"`

	FreshStarts int `json:"fresh_starts,omitempty"`
	Restarts    int `json:"restarts,omitempty"` // the caller's count when this thread began

	// Step and Visits go into keys, so a replay cannot reset them. It notes here what
	// they were, and the limits count only the steps and visits made since.
	Replays      int            `json:"replays,omitempty"`
	StepsBefore  int            `json:"steps_before,omitempty"`
	VisitsBefore map[string]int `json:"visits_before,omitempty"`
}

// VisitEnd is how a node's visit ended, where that was more than a plain success.
type VisitEnd struct {
	Items   progress.Items `json:"items,omitzero"`
	Handled bool           `json:"handled,omitempty"`
}

// Ended notes the end of a node's visit.
func (c *Cursor) Ended(id string, end VisitEnd) {
	switch {
	case end == VisitEnd{}:
		delete(c.Ends, id)
	case c.Ends == nil:
		c.Ends = map[string]VisitEnd{id: end}
	default:
		c.Ends[id] = end
	}
}

// Ahead lists the ids of the nodes that are due or waiting.
func (c Cursor) Ahead() []string {
	var ids []string
	for _, d := range slices.Concat(c.Due, c.Joins) {
		ids = append(ids, d.ID)
	}
	return ids
}

// Due is a node's visit.
type Due struct {
	ID    string           `json:"id"`
	Name  string           `json:"name,omitempty"` // if not the id
	Visit int              `json:"visit,omitempty"`
	Error *failure.Summary `json:"error,omitempty"`
	// Choice is kept while the cursor is Routing.
	Choice *Choice `json:"choice,omitempty"`
}

// Node is the name that the node had when it became due.
func (d Due) Node() string { return cmp.Or(d.Name, d.ID) }

// Choice is a successor decided by a task: through Goto, a router or a handler.
type Choice struct {
	To    []string         `json:"to,omitempty"`
	Error *failure.Summary `json:"error,omitempty"` // the failure that a handler took
	Graph bool             `json:"graph,omitempty"` // the handler is the graph's
}

// Cursor returns the cursor of the frame at path, which is zero if the frame has not begun.
func (r Records) Cursor(path string) (c Cursor, err error) {
	_, err = r.read(prefixCursor+path, &c)
	return c, err
}

// Outline returns the outline that a cursor names, or nil if it names none.
func (r Records) Outline(c Cursor) (graph.Outline, error) {
	var o graph.Outline
	_, err := r.read(prefixOutline+c.Outline, &o)
	return o, err
}

// Adopt notes that the frame runs under g from now on. It returns the record of g's outline, unless that is stored.
func (r Records) Adopt(f *Frame, g *graph.Graph) []Record {
	digest, outline := g.Outline()
	f.Cursor.Outline = digest
	if key := prefixOutline + digest; r[key] == nil {
		return []Record{{key, outline}}
	}
	return nil
}

// Position returns the record of the frame's cursor alone, for a frame whose state is as it is stored.
func (f *Frame) Position() Record { return Record{prefixCursor + f.Path, f.Cursor.encode()} }

// Finished returns the ids of the nodes whose latest visit has finished, and of those that have finished any.
func (r Records) Finished(f *Frame) (latest, ever map[string]bool) {
	latest, ever = map[string]bool{}, map[string]bool{}
	for id := range f.Cursor.Visits {
		latest[id], ever[id] = true, true
	}
	for _, d := range f.Cursor.Due {
		if t, _, _ := r.Task(f.TaskPath(d), ""); !t.Done && !f.Cursor.Routing { // unreadable counts as not done
			latest[d.ID], ever[d.ID] = false, d.Visit > 1
		}
	}
	return latest, ever
}

// Begun lists the nodes of the job's own graph whose tasks have stored anything. It scans every record.
func (r Records) Begun() []string {
	var paths, ids []string
	for _, key := range r.OfTasks() {
		paths = append(paths, key[len(prefixTask):])
	}
	effects, _ := r.Effects() // the run reports any damage
	for _, e := range effects {
		paths = append(paths, e.Path)
	}
	for _, path := range paths {
		_, rest, _ := strings.Cut(path, ":")
		id, _, _ := strings.Cut(rest, "#")
		ids = append(ids, id)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// KeyCursor is that of the job's own frame. A job has begun once it has one.
const KeyCursor = prefixCursor

// HasFrame reports whether the frame at path has begun.
func (r Records) HasFrame(path string) bool { return r[prefixCursor+path] != nil }

// Thread returns the job's own thread, or 0 if its cursor cannot be read.
func (r Records) Thread() int {
	c, _ := r.Cursor("")
	return c.Thread
}

// complete checks what every stored cursor holds. One that has lost fields would
// otherwise read as a finished job, or as the job's input with no writes.
func (c Cursor) complete(path string) bool {
	switch {
	case c.Version < 1, len(c.Visits) == 0, c.LogFrom > c.LogTo:
		return false
	case c.Step == 0 && len(c.Due) == 0:
		return false
	}
	fromInput := path == "" && c.Thread == 0 && c.LogFrom == 0 && c.LogTo >= c.Step
	return c.Base || fromInput
}
