package store

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// Describe returns the job's record as operators see it.
func (j *Job) Describe() jobs.Record {
	if j.Final != nil {
		return *j.Final
	}
	r := j.heading()
	p, damage := j.Records.Inspect(j.Input)
	r.State, r.Done, r.Due, r.Effects = p.State, p.Done, p.Due, describeEffects(p.Effects)
	if input, err := jsonx.Compact(j.Input); err == nil && jsonx.CheckNesting(input, 1000) == nil {
		r.Input = input
	} else {
		r.InputBytes, r.State = j.Input, nil
	}
	r.History = j.Records.Events()
	r.Done = completed(r.Done, r.History)
	if e := j.Records.Ending(); e.Kind != "" {
		r.History = append(r.History, e)
	}
	switch j.Status {
	case jobs.Dead, jobs.Discarded:
		if p.Failure != nil {
			r.Failure = &p.Failure.Summary
		} else if damage != nil {
			r.Failure = new(failure.Summarize(damage))
		}
		r.EndedAt = j.Due
	case jobs.Cancelled:
		r.Due = nil
	default:
		if j.Status == jobs.Waiting || j.Status == jobs.Paused {
			r.WakesAt = j.Due
		}
		for _, q := range p.Questions {
			r.Questions = append(r.Questions, jobs.Question{Name: q.Name, Text: q.Text, Schema: q.Schema, AskedAt: q.Asked, ExpiresAt: q.Expires})
		}
	}
	return r
}

// completed puts the nodes that a job has passed in the order of their completion, and drops
// those that only failed over to a handler. Any that the history has forgotten come first.
func completed(passed []string, history []events.Event) []string {
	place, failed := map[string]int{}, map[string]bool{}
	for i, e := range history {
		if e.Kind == events.NodeCompleted && place[e.Node] == 0 {
			place[e.Node] = i + 1
		} else if e.Kind == events.NodeFailed {
			node, _, _ := strings.Cut(e.Node, "[") // an item's
			failed[node] = true
		}
	}
	passed = slices.DeleteFunc(passed, func(node string) bool { return failed[node] && place[node] == 0 })
	slices.SortStableFunc(passed, func(a, b string) int { return place[a] - place[b] })
	return passed
}

func (j *Job) heading() jobs.Record {
	return jobs.Record{
		ID: j.ID, Graph: j.Graph, Version: j.Version, Queue: j.Queue, Status: j.Status,
		EnqueuedAt: j.Enqueued.Truncate(time.Millisecond),
	}
}

func describeEffects(list []record.Effect) []jobs.Effect {
	var effects []jobs.Effect
	for _, e := range list {
		effects = append(effects, jobs.Effect{Name: e.Name, Node: e.Node, Mode: string(e.Mode), Key: e.Key(), Status: EffectStatus(e), Result: e.Result, At: e.First})
	}
	return effects
}

// EffectStatus is what operators are told of an effect that happened or may have.
func EffectStatus(e record.Effect) jobs.EffectStatus {
	switch {
	case e.InDoubt():
		return jobs.EffectInDoubt
	case e.State == record.EffectStarted:
		return jobs.EffectUncertain
	}
	return jobs.EffectDone
}

// Ended returns what is kept of the job once it has ended with a status. A job
// that was stopped part-way keeps its effects, since nothing else records them.
func (j *Job) Ended(status jobs.Status, output json.RawMessage, now time.Time) Final {
	r := j.heading()
	r.Status, r.Output, r.EndedAt = status, output, now.UTC().Truncate(time.Millisecond)
	if status != jobs.Succeeded {
		list, _ := j.Records.Effects() // what is readable
		r.Effects = describeEffects(list)
		if f, _ := j.Records.Failure(); f != nil && status == jobs.Discarded {
			r.Failure = &f.Summary
		}
		if e := j.Records.Ending(); e.Kind != "" {
			var b record.Batch
			j.Records.Note(&b, e)
			j.Records.Apply(b)
		}
	}
	return Final{Record: r, Format: j.Format, History: j.Records.History()}
}
