// Package graph defines graphs, and decides what needs only a graph and a state:
// whether the graph is sound, which nodes come next, and what a write does.
// It does no I/O, reads no clock and starts no goroutine.
//
// Go graphs and graph files both compile to a [Graph]. A node's code gets a [Try],
// which is its only way to the engine.
package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/schedule"
)

// Graph is a set of nodes. Fill it in, call Compile once, and change it no more.
type Graph struct {
	Name    string
	Version int // default 1
	Start   []string
	Nodes   []*Node // in declared order, which is the order of merging

	// Merge gives the rule of each field that several tasks may write in one step.
	Merge   map[string]Op
	Retry   failure.Policy
	Limits  Limits
	OnError []Handler
	// UndoOn has the classes of failure that undo the job. It counts only in a job's own graph.
	UndoOn       []failure.Class
	FreshStart   *FreshStart
	Dependencies map[string]*Dependency
	// Secret has the fields that nobody is shown. A dot leads into an object, or into each item of a list.
	Secret []string
	// Labels and Retention count only in a job's own graph. KeepSteps holds for the graphs that it calls too.
	Labels    []Label
	Retention time.Duration // of its finished jobs; the worker's if zero
	KeepSteps bool
	// Schedules are named GRAPH/NAME, and have their defaults.
	Schedules []schedule.Spec
	// Order and Tenant count only in a job's own graph too. Tenant must be pure, sees the input, and gives "" for a job with none.
	Order  *Order
	Tenant func(context.Context, View) (string, error)
	// Inner marks a graph that is the inside of one node, such as an agent's loop.
	// It inherits the calling graph's policy, adds no depth, and must bound its own steps.
	Inner bool

	// Fields and Zero are set for Go graphs. encoding/json matches names in any
	// case, so input fields are respelt as in Fields; Zero supplies those left out.
	Fields []string
	Zero   *State
	// CheckInput refuses a first state, and CheckEdit a state that an operator changed.
	CheckInput, CheckEdit func(*State) error
	// Output makes the result from the last state. Nil means the state itself.
	Output func(context.Context, View) (json.RawMessage, error)

	// Reads is what Output and the other code outside the nodes take from the state.
	Reads Fields

	byName        map[string]*Node // old names too
	outline       Outline
	outlineText   []byte
	outlineDigest string
}

// Label is one by which a graph's jobs are found. Value must be pure, and gives "" while the state has none.
type Label struct {
	Key   string
	Value func(context.Context, View) (string, error)
}

// Node finds a node by its name or an earlier one. It returns nil if there is none.
func (g *Graph) Node(name string) *Node { return g.byName[name] }

// Node is one unit of work and the edges that leave it.
type Node struct {
	Name string
	Was  []string // earlier names, oldest first
	Kind string   // a label for drawings, such as "http"
	Join bool

	// Reads and Writes are the fields of the state that the node, with its routes, may read and write.
	Reads, Writes Fields
	// Skippable lets a job go on that had passed the node's place before a deploy added it.
	Skippable bool

	// Run does one try and returns its writes. Nil does nothing.
	Run     func(context.Context, *Try) ([]Write, error)
	Each    *Each
	Retry   failure.Policy
	Timeout time.Duration // of one try; none if zero
	Uses    string        // the dependency that guards each try
	OnError []Handler
	// Undo names the node that takes this one's work back. No edge may lead to that, or from it.
	Undo string
	// Recover may turn a failure for good into the task's writes, ahead of any handler.
	// It must be pure. It is not asked about an effect in doubt, or after [Try.Last].
	Recover func(view View, item json.RawMessage, cause failure.Summary) (writes []Write, recovered bool)
	// Subgraph names the graph that Run calls. Timeout then spans the child's waits.
	Subgraph string
	Version  int    // of that graph, if the node names one
	Child    *Graph // that graph, if the node holds it itself
	Fresh    bool   // Child starts a new thread after each failure

	// The successors are the first of: what the try chose with Goto, what Router
	// returns, the first Route that holds, and Next.
	Router  *Router
	Routes  []Route
	Next    []string
	Targets []string // every node that Goto or Router may name

	order     int            // position in Graph.Nodes
	rank      int            // position in reverse postorder from the start
	upstreams map[*Node]bool // for a join: the nodes that can reach it
}

// Sub returns the graph that the node calls. Its Name is empty if there is none.
func (n *Node) Sub() Sub {
	if n.Child != nil {
		return Sub{Name: n.Child.Name, Graph: n.Child}
	}
	return Sub{Name: n.Subgraph, Version: n.Version}
}

// ID names the node in keys and records, and survives a renaming.
func (n *Node) ID() string {
	if len(n.Was) > 0 {
		return n.Was[0]
	}
	return n.Name
}

// View is what a node's conditions and templates may read.
type View struct {
	JobID string
	// ScheduledAt is the nominal time of a schedule's run, and otherwise nil.
	ScheduledAt *time.Time
	// State is shared and read-only.
	State *State
	// Error is the failure that a handler took, on the handler and the nodes after it.
	Error *failure.Summary
	// Round changes whenever the graph's attempts are renewed. It is the count of
	// replays, and then "." and the failed attempts of each calling node.
	Round string
}

// Route is a conditional edge. If must be pure; nil always holds.
type Route struct {
	Label string
	If    func(context.Context, View) (bool, error)
	To    []string
	// Among, in place of If, picks some of To, or none to end the branch. It must be pure too.
	Among func(View) ([]string, error)
}

// Router picks successors by work that can fail. It runs as a task of its own,
// after the node's writes are committed.
type Router struct {
	Pick    func(context.Context, View) ([]string, error)
	Retry   failure.Policy
	Timeout time.Duration
}

// Each makes a node one task per item.
type Each struct {
	// Items must be pure: it is called again after every takeover.
	Items    func(context.Context, View) ([]json.RawMessage, error)
	Parallel int // default 16
	Tolerate int // items that may fail for good
	// OnItemError returns the writes of a tolerated item. view.Error is its failure.
	OnItemError func(ctx context.Context, view View, item json.RawMessage, index int) ([]Write, error)
}

// Handler sends a failure to a node. With no classes it takes every failure
// except auth, quota and one whose effect may have happened.
type Handler struct {
	On []failure.Class
	To string
}

// FreshStart begins a new thread when a node fails as wedged.
type FreshStart struct {
	Attempts int // threads at most, the first included
	// Input builds the new first state. view.Error is the failure. Nil means the last state.
	Input func(ctx context.Context, view View) (json.RawMessage, error)
}

// Limits bound a run. A zero field is inherited from the worker, then from DefaultLimits.
type Limits struct {
	Steps      int
	Visits     int // of one node; by default only Steps bounds them
	Depth      int // of subgraphs
	Retries    int // of the whole job; by default 1,000 and 10 for each fan-out item
	Time       time.Duration
	Items      int // in one fan-out
	StateBytes int // also one response and one effect's result
	JobBytes   int // in Redis; by default 128 MiB, or eight times StateBytes if that is more
	Nesting    int
	ErrorBytes int
}

// DefaultLimits returns the limits that hold where none is set.
func DefaultLimits() Limits {
	return Limits{Steps: 1000, Depth: 16, Items: 10_000, StateBytes: 16 << 20, Nesting: 200, ErrorBytes: 4 << 10}
}

// Inherit fills the fields that l leaves out from parent.
func (l Limits) Inherit(parent Limits) Limits {
	return Limits{
		Steps:      cmp.Or(l.Steps, parent.Steps),
		Visits:     cmp.Or(l.Visits, parent.Visits),
		Depth:      cmp.Or(l.Depth, parent.Depth),
		Retries:    cmp.Or(l.Retries, parent.Retries),
		Time:       cmp.Or(l.Time, parent.Time),
		Items:      cmp.Or(l.Items, parent.Items),
		StateBytes: cmp.Or(l.StateBytes, parent.StateBytes),
		JobBytes:   cmp.Or(l.JobBytes, parent.JobBytes),
		Nesting:    cmp.Or(l.Nesting, parent.Nesting),
		ErrorBytes: cmp.Or(l.ErrorBytes, parent.ErrorBytes),
	}
}
