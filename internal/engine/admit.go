package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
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
	if mask != nil { // a key has a number in its plain form
		for _, value := range redact.ValuesAt(input, g.Secret) {
			if gjson.Valid(value) && gjson.Parse(value).Type == gjson.Number {
				mask.Add(redact.Known{Values: []string{jsonx.PlainNumber(json.Number(value))}})
			}
		}
	}
	read := func(what string, from func(context.Context, graph.View) (string, error)) (value, shown string, err error) {
		if err = guard(func() (err error) { value, err = from(ctx, view); return err }); err != nil {
			safe := failure.Summarize(err).Message
			failed := &failure.Error{Class: failure.Invalid, Message: mask.Text(fmt.Sprintf("the job has no %s: %s", what, safe))}
			if err.Error() != safe {
				failed.Err = errors.New(mask.Text(err.Error()))
			}
			return "", "", failed
		} else if mask.Text(value) != value {
			return value, label.Hide(value), nil
		}
		return value, label.Fit(value), nil
	}
	a := &graph.Admission{}
	if g.Order != nil {
		var key string
		if key, a.Key, err = read("order key", g.Order.Key); err != nil {
			return nil, err
		} else if key == "" {
			return nil, invalid("the job has no order key: it is empty")
		}
		a.Line, a.Rules = graph.LineOf(g.Name, key), g.Order.Rules
	}
	if g.Tenant != nil {
		if _, a.Tenant, err = read("usable tenant", g.Tenant); err != nil {
			return nil, err
		}
	}
	return a, nil
}
