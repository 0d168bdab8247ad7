package record

import (
	"cmp"

	"github.com/cairn/cairn/failure"
)

// Cursor is where a frame stands. It is rewritten with every step.
type Cursor struct {
	Version int            `json:"version"`
	Thread  int            `json:"thread,omitempty"`
	Step    int            `json:"step,omitempty"` // steps merged in this thread
	Due     []Due          `json:"due,omitempty"`
	Joins   []Due          `json:"joins,omitempty"` // reached, and waiting for other branches
	Visits  map[string]int `json:"visits,omitempty"`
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
