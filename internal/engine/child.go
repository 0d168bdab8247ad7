package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// childKeyTTL is how long a child with no known outcome may be published again. Its origin is remembered for longer.
const childKeyTTL = 3 * 24 * time.Hour

// Enqueue is a keyed effect whose provider is Cairn itself.
func (t *try) Enqueue(ctx context.Context, name string, child graph.Child) (id string, err error) {
	r := t.run
	switch {
	case !names.Valid(child.Graph), child.Queue != "" && !names.Valid(child.Queue):
		return "", invalid("bad name of the child's graph %.140q or its queue %.140q: %s", child.Graph, child.Queue, names.Rule)
	case !slices.Contains([]string{"", "high", "normal", "low"}, child.Priority):
		return "", invalid("the child's priority is %.40q; use high, normal or low", child.Priority)
	case child.Input[0] != '{':
		return "", invalid("the child's input is %s, not a JSON object", jsonx.Kind(child.Input))
	case child.ID == r.job.ID:
		return "", invalid("the child's id is the job's own, so no job would start")
	case r.Enqueue == nil:
		return "", structural("a run in memory cannot enqueue a job; package cairntest can stand in for the queue")
	}
	// The times are left out, since a node may work them out from the clock. So is the priority, which makes no other job.
	request := jsonx.InputDigest("", jsonx.Must([]any{child.Graph, child.ID, child.Queue, child.Input}))
	idFor := func(key string) string { return cmp.Or(child.ID, child.Graph+"-"+key) }
	spec := graph.Effect{Name: name, Mode: graph.Keyed, KeyTTL: childKeyTTL, Request: request, Child: idFor, Unread: true}
	_, err = t.Effect(ctx, spec, func(ctx context.Context, key string, _ graph.Mode) (graph.Result, error) {
		sent := child
		if sent.ID = idFor(key); child.Delay > 0 {
			sent.At = t.Now().Add(child.Delay)
		}
		if err := r.Enqueue(ctx, r.job.ID, record.Origin(key, r.job.Started), sent); errors.Is(err, ErrAway) {
			return graph.Result{}, t.Postpone(time.Second, err.Error())
		} else if err != nil {
			return graph.Result{}, err
		}
		r.post(func(l *loop) { l.note(events.Event{Kind: events.ChildEnqueued, Node: t.name, Message: sent.ID}) })
		return graph.Result{Value: jsonx.Must(map[string]string{"id": sent.ID})}, nil
	})
	if err != nil {
		return "", err
	}
	// From the intent, since an operator may have given the result.
	err = t.store(func() error {
		return r.onLoop(func(l *loop) error {
			e, _, err := l.records.Effect(record.EffectID(r.job.Namespace, r.graph.Name, r.job.ID, t.path, name))
			id = e.Child
			return err
		})
	})
	return id, err
}
