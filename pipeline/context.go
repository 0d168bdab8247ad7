package pipeline

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/bridge"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
)

func outsideNode(function string) error {
	return failure.New(failure.Structural, "pipeline."+function+" needs the context of a running node")
}

// Task tells a node where it is running.
type Task struct {
	JobID   string
	Node    string // after the subgraph nodes above it: "ship/label"
	Attempt int    // from 1
	Index   int    // of the item in an Each, and otherwise -1
}

// Current returns the task that ctx belongs to. Outside a node it is the zero Task.
func Current(ctx context.Context) Task {
	t := engine.TryFrom(ctx)
	if t == nil {
		return Task{}
	}
	return Task{JobID: t.JobID, Node: t.Node, Attempt: t.Attempt, Index: t.Index}
}

// Caught returns the failure that led to an error handler, in the handler and
// the nodes after it. Elsewhere it returns nil. The raw error is left out.
func Caught(ctx context.Context) *failure.Summary {
	t := engine.TryFrom(ctx)
	if t == nil || t.Error == nil {
		return nil
	}
	return new(*t.Error)
}

// Goto makes next follow the running node in place of its edges, if the try
// succeeds. They must be among its [Node.Targets]. With no nodes, the branch ends.
func Goto[S any](ctx context.Context, next ...*Node[S]) error {
	t := engine.TryFrom(ctx)
	if t == nil {
		return outsideNode("Goto")
	}
	names, err := chosen(next)
	if err != nil {
		return err
	}
	return t.Goto(names...)
}

// Sleep waits for d without holding a worker. Until the time has passed it
// returns an error, which the node must return. The node then runs again from
// its top, and Sleep returns nil. A node can sleep once in each visit.
func Sleep(ctx context.Context, d time.Duration) error {
	t := engine.TryFrom(ctx)
	if t == nil {
		return outsideNode("Sleep")
	}
	return t.Sleep(d)
}

// Progress sends report, as JSON, to whoever watches the job. It is not stored.
func Progress(ctx context.Context, report any) error {
	t := engine.TryFrom(ctx)
	if t == nil {
		return outsideNode("Progress")
	}
	data, err := bridge.Encode("the progress report", &report)
	if err == nil {
		t.Progress(data)
	}
	return err
}

// Question is what [Ask] puts to a person. T is the type of the answer.
type Question[T any] struct {
	Text string
	// Name tells apart the questions of one node, which must each have their own.
	// People answer "node/name", or "node" if it is empty.
	Name string
	// Schema is a JSON Schema that an answer must meet. The default asks for T's JSON type.
	Schema json.RawMessage
	// Expires is how long the question stays open; the default is for ever. The
	// answer is then Default. Without one, the node fails as [failure.Expired].
	Expires time.Duration
	Default *T
}

// Ask pauses the job for an answer, without holding a worker. Until there is
// one it returns an error, which the node must return. The node then runs again
// from its top, and Ask returns the answer.
func Ask[T any](ctx context.Context, q Question[T]) (T, error) {
	var none T
	t := engine.TryFrom(ctx)
	if t == nil {
		return none, outsideNode("Ask")
	}
	ask, err := q.untyped()
	if err != nil {
		return none, err
	}
	answer, err := t.Ask(ask)
	if err != nil {
		return none, err
	}
	return bridge.DecodeValue[T]("the answer", answer)
}

func (q Question[T]) untyped() (ask engine.Ask, err error) {
	ask = engine.Ask{Name: q.Name, Text: q.Text, Expires: q.Expires}
	ask.Check = func(answer json.RawMessage) error {
		if err := jsonx.Unmarshal(answer, new(T)); err != nil {
			return failure.New(failure.Invalid, bridge.Misfit[T](answer, err))
		}
		return nil
	}
	if q.Expires < 0 || q.Default != nil && q.Expires == 0 {
		return ask, failure.New(failure.Structural, "a question's Expires cannot be negative, and its Default needs one")
	}
	if q.Schema != nil {
		if ask.Schema, err = jsonx.Compact(q.Schema); err != nil {
			return ask, failure.New(failure.Structural, "the question's schema is "+err.Error())
		}
	} else if t := reflect.TypeFor[T](); t.Kind() != reflect.Pointer && bridge.SchemaType(t) != "" {
		ask.Schema = jsonx.Must(map[string]string{"type": bridge.SchemaType(t)})
	}
	if q.Default != nil {
		ask.Default, err = bridge.Encode("the default answer", q.Default)
	}
	return ask, err
}
