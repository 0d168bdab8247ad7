package graph

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/cairn/cairn/progress"
)

// Try is one run of a node's code, for one item if the node fans out.
type Try struct {
	View
	Graph    *Graph
	Node     string // with the subgraph nodes above it: "ship/label"
	NodeName string // in its own graph: "label"
	Path     string // names the task among all of the job's; see record.Frame.TaskPath
	Routing  bool   // the code is the node's router
	Attempt  int    // from 1
	Item     json.RawMessage
	Index    int // of Item; -1 outside a fan-out
	Limits   Limits
	// Acted says that the task has an effect on record which happened, or may have.
	Acted bool
	// Undoable says that an undo takes the task's work back: its node's, or that of a node above its graph.
	Undoable bool
	// Undone is set if the node runs as an undo.
	Undone *Undone
	// Keeps says that the job keeps its steps, and so wants Keep to be called.
	Keeps bool
	// Format1 says that a worker of release 1 may take the job over, and must be able to go on from what the node stores.
	Format1 bool

	Runtime
}

// Runtime is what the engine does for a try. Once the try has returned or been
// abandoned, its methods refuse. Any of their errors may be an [Interrupt].
type Runtime interface {
	// Effect returns the effect's recorded result, or makes the call and records it. With an Offer, call is nil.
	Effect(ctx context.Context, e Effect, call Call) (Result, error)
	// Describe gives the arguments, as JSON, that operators see beside each of the try's calls while it is open.
	Describe(arguments json.RawMessage)
	// LacksResult reports whether an effect has given the try null in place of a result that nobody knows.
	LacksResult() bool
	// Misread reports that the node cannot use a result. If that is an effect's, the job fails
	// past every handler, which would take the error for a refusal and undo work that is paid for.
	Misread(err error) error
	// Conceal hides the values of the secret fields in a state that will not be stored, since the try's error may quote them.
	Conceal(state json.RawMessage)
	// Ask returns the answer, or pauses the task. The node runs again from its top when the answer is in.
	Ask(a Ask) (json.RawMessage, error)
	// Receive returns the wait's signal, or parks the task. The node runs again from its top when one is in.
	// If the wait has expired, the signal has no name.
	Receive(w Wait) (Signal, error)
	// Enqueue starts a job of its own, once, and returns its id. name is that of the effect.
	Enqueue(ctx context.Context, name string, child Child) (id string, err error)
	// Leave gives the node's undo a result, which must be compact JSON.
	Leave(result json.RawMessage)
	// Sleep interrupts the try until d has passed since the visit first called it. A node can sleep once.
	Sleep(d time.Duration) error
	// Postpone interrupts the try during an outage of the worker's own, to run again after d with no attempt spent.
	Postpone(d time.Duration, why string) error
	// Reserve waits until the worker has memory for something of a weight; see package inflight. A try holds the
	// largest that it has asked for until it ends. Its time limit stands still meanwhile.
	Reserve(ctx context.Context, weight int) (waited bool, err error)
	// Now is the job's time, which on a worker follows Redis.
	Now() time.Time
	// Job returns the job's own graph, which is not the try's in a subgraph, and its queue.
	Job() (g *Graph, queue string)
	// Labels returns a copy of the job's, as operators saw them when the try began.
	Labels() map[string]string
	// Call runs a subgraph from its own checkpoint and returns its output. input is
	// used when a thread begins. A node can call one subgraph.
	Call(ctx context.Context, sub Sub, input json.RawMessage) (json.RawMessage, error)
	// Use makes a call under a dependency's breaker and limits. If the call must wait, the node
	// may drop the interrupt and do something else, such as call a fallback.
	Use(ctx context.Context, dependency string, call func() error) error
	// Goto makes the named nodes the successors, in place of the node's edges. No names ends the branch.
	Goto(names ...string) error
	// Last rules out a retry if this try fails, whatever the policy says.
	Last()
	// Progress sends watchers a report, which must be valid JSON. The end of an events.Piece may wait for the next, if it could begin a secret.
	Progress(data json.RawMessage)
	// Bill counts a call to a model, however the try ends.
	Bill(b Bill)
	// StoreBills puts the try's calls so far into the job's usage now, so that a crash in a later call does not lose them.
	StoreBills() error
	// Spent returns what the task has been billed for, in all its tries and their subgraph.
	Spent() (Spending, error)
	// Keep adds what the node is about to send to its step. It must be valid JSON, with no secret from the environment.
	Keep(kind string, sent json.RawMessage)
}

// Middleware is pipeline.Middleware.
type Middleware = func(ctx context.Context, next func(context.Context) error) error

// Bill is one call to a model.
type Bill struct {
	// Asked is the model as the graph names it, and Model as the provider does.
	Asked, Model string
	Tokens       progress.Tokens
	Reported     bool // by the provider; otherwise Tokens is at most a part
}

// Spending is the sum of a task's bills. It is stored, so add to it and never change it.
type Spending struct {
	Tokens progress.Tokens `json:"tokens"`
	// SinceReplay is the part of the total that has come since the job's last replay.
	SinceReplay int `json:"since_replay"`
}

// Interrupt is the error with which the engine unwinds a node that must wait or stop.
// It spends no attempt, and no policy or handler sees it. Except for that of
// [Runtime.Use], it ends the try even if the node drops it.
type Interrupt interface {
	error
	// DependencyDown reports whether the wait is for a breaker that is open, or for an operator's hold.
	DependencyDown() bool
}

// IsInterrupt reports whether err is an [Interrupt]. Code that turns errors into results must return these as they are.
func IsInterrupt(err error) bool {
	_, ok := errors.AsType[Interrupt](err)
	return ok
}

// IsDown reports whether err is the interrupt for a dependency that is down.
func IsDown(err error) bool {
	interrupt, ok := errors.AsType[Interrupt](err)
	return ok && interrupt.DependencyDown()
}

type tryKey struct{}

// WithTry returns the context for a try's code.
func WithTry(ctx context.Context, t *Try) context.Context { return context.WithValue(ctx, tryKey{}, t) }

// TryFrom returns the try that ctx belongs to, or nil outside a node.
func TryFrom(ctx context.Context) *Try {
	t, _ := ctx.Value(tryKey{}).(*Try)
	return t
}

// Mode is what a provider offers against a repeated call.
type Mode string

// The modes.
const (
	Keyed      Mode = "keyed"
	Reconcile  Mode = "reconcile"
	AtMostOnce Mode = "at_most_once"
)

// Effect describes a call that changes something outside Cairn.
type Effect struct {
	Name string
	Mode Mode
	// Reconcile asks the provider. It is required in that mode, and serves a keyed
	// effect whose key no longer holds.
	Reconcile func(ctx context.Context, key string) (result Result, happened bool, err error)
	// KeyTTL is how long the provider knows a key. The default is DefaultKeyTTL, or the
	// time for which the node retries if that is longer.
	KeyTTL time.Duration
	// Request is a digest of what the call sends, if Cairn builds that. Such a call follows the mode that it is given.
	Request string
	// BusinessKey makes the effect happen once across the namespace's jobs and
	// threads. Its record is kept for Retention, 30 days by default.
	BusinessKey string
	Retention   time.Duration
	// ConflictStated says that the graph gives HTTP 409 a class. Otherwise it means, under a key, that an earlier call is still running.
	ConflictStated bool
	// SkipUnknown gives an at-most-once call with no known outcome the result null, where it would be in doubt.
	SkipUnknown bool
	// Child is set if the call enqueues a job. It gives that job's id for a key.
	Child func(key string) string
	// Secret keeps the result from being shown.
	Secret bool
	// Unread says that the node makes no use of the result, and so can go on if that was erased.
	Unread bool
	// Offer leaves the call to a taker. The task is parked meanwhile, and its node runs again from its top.
	Offer *Offer
	// Repeatable is for an Offer that is no effect to its author. No view shows it, and a try that fails forgets it.
	Repeatable bool
}

// Offer is work for a taker: a program outside the worker, which asks for it by name. Users call it a task.
type Offer struct {
	Name  string
	Input json.RawMessage
}

// TaskKind is the Kind of a node whose only call is an [Offer].
const TaskKind = "task"

// Result is what an effect's call gave. Both parts are JSON.
type Result struct {
	Value json.RawMessage
	// Reply is what came with the value, such as a status. It is nil if the call kept nothing, or an operator gave the value.
	Reply json.RawMessage
}

// Lifetimes of a key.
const (
	DefaultKeyTTL               = 24 * time.Hour
	Forever       time.Duration = math.MaxInt64
)

// Call is an effect's call. mode is the effect's own, unless the call repeats an open one that was made in another.
type Call func(ctx context.Context, key string, mode Mode) (Result, error)

// Ask is a question that a node puts to a person.
type Ask struct {
	Name    string // tells apart the questions of one node; may be empty
	Text    string
	Schema  json.RawMessage // JSON Schema for the answer, checked before it is accepted
	Expires time.Duration
	Default json.RawMessage // the answer once it has expired; without one the node fails
	// Check refuses an answer that the schema let through. The question is then asked again.
	Check func(json.RawMessage) error
	// Exact says that Text is the same on every try, unless the graph or the state has changed.
	Exact bool
}

// Wait is a node's wait for a signal.
type Wait struct {
	Name    string   // tells apart the waits of one node; may be empty
	Signals []string // any of these ends it
	Key     string   // the job's id if empty
	// It expires after a length, which is fixed when it begins, or at a time.
	Expires time.Duration
	Until   time.Time
	// Secret keeps the signal's data out of exports.
	Secret bool
	// Optional lets the node go on once the wait has expired. Otherwise Receive then fails.
	Optional bool
}

// Signal is a signal that a wait has taken.
type Signal struct {
	Name   string          `json:"name"`
	Key    string          `json:"key"`
	ID     string          `json:"id"`
	Data   json.RawMessage `json:"data"`
	SentAt time.Time       `json:"sent_at"`
}

// Child is a job that a node enqueues.
type Child struct {
	Graph    string
	Input    json.RawMessage
	ID       string // derived from the task's place if empty
	Queue    string // the parent's if empty
	Priority string // normal if empty
	// It starts no sooner than At, or than Delay from now.
	At    time.Time
	Delay time.Duration
}

// Sub names a graph to call.
type Sub struct {
	Name string
	// Version, if set, is the one to run. The default is the highest there was when a worker first saw the job.
	Version int
	// Graph, if set, is used in place of that.
	Graph *Graph
	// Fresh starts a new thread after each failure, in place of resuming.
	Fresh bool
}
