package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/checkpoints"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Get returns a job's record as operators see it, or jobs.ErrUnknown.
func (c *Control) Get(ctx context.Context, id string) (jobs.Record, error) {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	return Describe(j), nil
}

// Describe returns a job's record as operators see it.
func Describe(j *checkpoints.Job) jobs.Record {
	if j.Final != nil {
		return *j.Final
	}
	r := heading(j)
	p, damage := j.Records.Inspect(j.Input)
	r.State, r.Done, r.Due, r.Effects = p.State, p.Done, p.Due, describeEffects(p.Effects)
	if input, err := jsonx.Compact(j.Input); err == nil && jsonx.CheckNesting(input, 1000) == nil {
		r.Input = input
	} else {
		r.InputBytes, r.State = j.Input, nil
	}
	if json.Unmarshal(j.Records.History(), &r.History) != nil {
		r.History = nil
	}
	r.Done = completed(r.Done, r.History)
	if e := ending(j); e.Kind != "" {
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

func heading(j *checkpoints.Job) jobs.Record {
	return jobs.Record{
		ID: j.ID, Graph: j.Graph, Version: j.Version, Queue: j.Queue, Status: j.Status,
		EnqueuedAt: j.Enqueued.Truncate(time.Millisecond),
	}
}

func describeEffects(entries []engine.Entry) []jobs.Effect {
	var effects []jobs.Effect
	for _, e := range entries {
		effects = append(effects, jobs.Effect{Name: e.Name, Node: e.Node, Mode: string(e.Mode), Key: e.Key(), Status: EffectStatus(e), Result: e.Result, At: e.First})
	}
	return effects
}

// EffectStatus is what operators are told of an effect that happened or may have.
func EffectStatus(e engine.Entry) jobs.EffectStatus {
	switch {
	case e.InDoubt():
		return jobs.EffectInDoubt
	case e.State == engine.EffectStarted:
		return jobs.EffectUncertain
	}
	return jobs.EffectDone
}

// ForProducer returns the record without what only operators may see. It lists
// what may pass, so that a field added later stays private.
func ForProducer(r jobs.Record) jobs.Record {
	safe := jobs.Record{
		ID: r.ID, Graph: r.Graph, Version: r.Version, Queue: r.Queue, Status: r.Status, Output: r.Output,
		Questions: r.Questions, EnqueuedAt: r.EnqueuedAt, WakesAt: r.WakesAt, EndedAt: r.EndedAt,
	}
	if r.Failure != nil {
		safe.Failure = new(*r.Failure)
		safe.Failure.Detail = ""
	}
	return safe
}

// Final returns what is kept of a job once it has ended with a status. A job
// that was stopped part-way keeps its effects, since nothing else records them.
func Final(j *checkpoints.Job, status jobs.Status, output json.RawMessage, now time.Time) checkpoints.Final {
	r := heading(j)
	r.Status, r.Output, r.EndedAt = status, output, now.UTC().Truncate(time.Millisecond)
	if status != jobs.Succeeded {
		entries, _ := j.Records.Effects() // what is readable
		r.Effects = describeEffects(entries)
		if f, _ := j.Records.Failure(); f != nil && status == jobs.Discarded {
			r.Failure = &f.Summary
		}
		if e := ending(j); e.Kind != "" {
			var b engine.Batch
			j.Records.Note(&b, e)
			j.Records.Apply(b)
		}
	}
	return checkpoints.Final{Record: r, History: j.Records.History()}
}

// keyEnding holds the event of a cancellation or a discard until the job is
// closed. A running job's history is its worker's to write.
const keyEnding = "ending"

func ending(j *checkpoints.Job) events.Event {
	var e events.Event
	_ = json.Unmarshal(j.Records[keyEnding], &e) // none, or unreadable, is the zero event
	return e
}

// Ending returns the batch that says who cancelled or discarded a job.
func Ending(kind events.Kind, by string, now time.Time) engine.Batch {
	return engine.Batch{Put: []engine.Record{{Key: keyEnding, Value: jsonx.Must(events.Event{Kind: kind, At: now, By: by})}}}
}

// Reply sends the producer's view of a record to the subjects that asked for it.
func (c *Control) Reply(subjects []string, r jobs.Record) {
	if len(subjects) == 0 {
		return
	}
	body, err := c.encodeReply(r)
	if err != nil {
		r.Output = nil // the status still gets through, and `job show` has the output
		body, _ = c.encodeReply(r)
	}
	for _, subject := range subjects {
		_ = c.Conn.Publish(subject, body) // best effort: job.get is how a caller catches up
	}
}

var errReplyTooLarge = errors.New("over the NATS server's max_payload")

func (c *Control) encodeReply(r jobs.Record) ([]byte, error) {
	body := jsonx.Must(ForProducer(r))
	if limit := c.Conn.MaxPayload() - wire.HeaderRoom; int64(len(body)) > limit {
		return nil, fmt.Errorf("job %q has %s, but its record is %d bytes, %w of %d; read it with `cairn job show` or the HTTP API",
			r.ID, r.Status, len(body), errReplyTooLarge, c.Conn.MaxPayload())
	}
	return body, nil
}
