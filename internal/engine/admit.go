package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Admission finds a job's line and tenant in its input. For one that has not begun, that is the input with the edits of
// its replays, by which an operator supplies a key. The error is an invalid failure.
func Admission(ctx context.Context, g *graph.Graph, job *Job) (*graph.Admission, error) {
	input := job.Input
	if commands, _ := job.Records.Commands(); !job.Records.HasFrame("") { // the run reports any damage
		for _, c := range commands {
			if edited, refusal := editInput(g, input, c); refusal == nil {
				input = edited
			}
		}
	}
	state, err := graph.ParseState(input)
	if err != nil {
		return nil, invalid("the input is %v", err)
	}
	view, mask := graph.View{JobID: job.ID, ScheduledAt: job.scheduled(), State: g.Adopt(state)}, record.Records{}.Mask(g.Secret, input)
	read := func(from func(context.Context, graph.View) (string, error)) (value, shown string, err error) {
		if err = guard(func() (err error) { value, err = from(ctx, view); return err }); err != nil || value == "" {
			return "", "", err
		} else if mask != nil && (mask.Text(value) != value || withoutSecrets(ctx, g, view, mask.Typed(input), from) != value) {
			return value, label.Hide(value), nil
		}
		return value, label.Fit(value), nil
	}
	a := &graph.Admission{}
	if g.Order != nil {
		var key string
		if key, a.Key, err = read(g.Order.Key); err != nil {
			safe := failure.Summarize(err).Message
			failed := &failure.Error{Class: failure.Invalid, Message: mask.Text("the job has no order key: " + safe)}
			if detail := strings.TrimPrefix(strings.TrimPrefix(err.Error(), safe), ": "); detail != "" {
				failed.Err = errors.New(mask.Text(detail))
			}
			return nil, failed
		} else if key == "" {
			return nil, invalid("the job has no order key: it is empty")
		}
		a.Line, a.Rules = graph.LineOf(g.Name, key), g.Order.Rules
	}
	if g.Tenant != nil {
		_, a.Tenant, _ = read(g.Tenant) // with none it still runs, and keeps its place in its line
	}
	return a, nil
}

// withoutSecrets reads a key from an input whose secrets are hidden. If that changes it, it is made from one, in whatever form.
func withoutSecrets(ctx context.Context, g *graph.Graph, view graph.View, hidden []byte, from func(context.Context, graph.View) (string, error)) (value string) {
	if state, err := graph.ParseState(hidden); err == nil {
		view.State = g.Adopt(state)
		_ = guard(func() (err error) { value, err = from(ctx, view); return err }) // which leaves it empty
	}
	return value
}
