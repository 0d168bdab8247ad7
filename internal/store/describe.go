package store

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// Describe returns the job's record as operators see it.
func (j *Job) Describe() jobs.Record { return j.describe(nil) }

// describe gives the nodes of its position their names of today.
func (j *Job) describe(names renames) jobs.Record {
	if j.Final != nil {
		r := *j.Final
		r.Labels = label.Shown(r.Labels)
		return r
	}
	r := j.identity()
	r.Labels = label.Shown(r.Labels)
	p, damage := j.Records.Inspect(j.Input)
	mask := j.Mask()
	r.OrderKey, r.Tenant = mask.Text(r.OrderKey), mask.Text(r.Tenant)
	r.Done, r.Due, r.Effects = names.all(p.Done), names.all(p.Due), describeEffects(pointers(p.Effects), mask)
	if input, err := jsonx.Compact(j.Input); err == nil && jsonx.CheckNesting(input, 1000) == nil {
		r.Input, r.State = mask.JSON(input), mask.JSON(p.State)
	} else if r.InputBytes = j.Input; mask != nil && j.Input != nil {
		r.InputBytes = []byte(redact.Hidden) // no field can be found in it
	}
	r.Usage = j.Records.Usage()
	r.Children, r.Undos = children(r.Effects), j.Records.ShownUndos(slices.Contains(ending, j.Status))
	if !slices.Contains(ending, j.Status) {
		r.Undoing = j.Undoing()
	}
	_, r.HistoryCut = j.Records.History()
	r.History = withIgnored(j.Records.Events(), j.ignored)
	r.Done = completed(r.Done, r.History, names)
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
		for _, e := range j.Records.Correctable() {
			if i := slices.IndexFunc(r.Effects, func(shown jobs.Effect) bool { return shown.Key == e.Key() && shown.Node == e.Node }); i >= 0 {
				r.Effects[i].Correctable = true
			}
		}
	case jobs.Cancelled:
		r.Due = nil
	default:
		if j.Status == jobs.Waiting || j.Status == jobs.Paused {
			r.WakesAt = j.Due
		}
		if undoing, _ := j.Records.Undoing(); undoing.Cause != nil && r.Undoing != jobs.Cancelled { // the run reports any damage
			r.Failure = &undoing.Cause.Summary
		} else if r.Undoing != "" && undoing.Ends == "" {
			p.Questions = nil // a worker is about to withdraw them
		}
		for _, q := range p.Questions {
			r.Questions = append(r.Questions, jobs.Question{Name: q.Name, Text: q.Text, Schema: q.Schema, AskedAt: q.Asked, ExpiresAt: q.Expires})
		}
	}
	return r
}

// Undoing returns the status in which a job ends once its undos have run, or "" if it goes forward.
func (j *Job) Undoing() jobs.Status {
	switch j.Records.Ends() {
	case "":
		return ""
	case events.Cancelled:
		return jobs.Cancelled
	case events.Discarded:
		return jobs.Discarded
	}
	return jobs.Undone
}

func children(effects []jobs.Effect) (ids []string) {
	for _, e := range effects {
		if e.Child != "" && e.State != jobs.StateRefused {
			ids = append(ids, e.Child)
		}
	}
	return ids
}

// Mask returns what hides the job's secret fields, or nil if it has none.
func (j *Job) Mask() *redact.Mask { return j.Records.Mask(j.Secret, j.Input) }

// completed puts the nodes that a job has passed in the order of their completion, and drops
// those that only failed over to a handler. Any that the history has forgotten come first.
func completed(passed []string, history []events.Event, names renames) []string {
	place, failed := map[string]int{}, map[string]bool{}
	for i, e := range history {
		if e.Node = names.of(e.Node); e.Kind == events.NodeCompleted && place[e.Node] == 0 {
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

// InputDigest stands for the job's input. It is empty if that is not known.
func (j *Job) InputDigest() string {
	if j.Final != nil {
		return j.Final.InputDigest
	} else if j.Digest != "" || j.Input == nil {
		return j.Digest
	}
	return jsonx.InputDigest(j.ID, j.Input)
}

func (j *Job) identity() jobs.Record {
	r := jobs.Record{
		ID: j.ID, Graph: j.Graph, Version: j.Version, Queue: j.Queue, Status: j.Status,
		InputDigest: j.InputDigest(), EnqueuedAt: j.Enqueued.Truncate(time.Millisecond), Labels: j.AllLabels(), Parent: j.Parent,
		Priority: j.Priority, Schedule: j.Schedule, ScheduledAt: j.ScheduledAt,
	}
	if a := j.Admission; a != nil {
		r.OrderKey, r.Tenant = label.Show(a.Key), label.Show(a.Tenant)
	}
	return r
}

func pointers(effects []record.Effect) (list []*record.Effect) {
	for i := range effects {
		list = append(list, &effects[i])
	}
	return list
}

func describeEffects(list []*record.Effect, mask *redact.Mask) []jobs.Effect {
	if len(list) == 0 {
		return nil
	}
	effects := make([]jobs.Effect, 0, len(list))
	for _, stored := range list {
		for e := range stored.Shown(mask).ByKey {
			if e.Dropped > 0 {
				e.Result = nil
			}
			effects = append(effects, jobs.Effect{
				Name: e.Name, Node: e.Node, Mode: string(e.Mode), Key: e.Key(), Status: EffectStatus(e), Result: e.Result, At: e.First, Erased: e.Erased,
				ResultSize: e.Dropped, Child: mask.Text(e.Child), Arguments: e.Arguments,
			})
		}
	}
	return withDerived(effects)
}

// withDerived fills in the fields that follow from the others, and that release 1 did not store.
func withDerived(effects []jobs.Effect) []jobs.Effect {
	for i, e := range effects {
		if effects[i].State = jobs.EffectState(e.Status); e.Status == jobs.EffectInDoubt {
			effects[i].State = jobs.StateUncertain
		}
		inner, _, _ := strings.Cut(e.Node[strings.LastIndexByte(e.Node, '[')+1:], "]")
		if index, err := strconv.Atoi(inner); err == nil && inner != e.Node {
			effects[i].Index = &index
		}
	}
	return effects
}

// EffectStatus is what operators are told of an effect.
func EffectStatus(e record.Effect) jobs.EffectStatus {
	switch {
	case e.InDoubt():
		return jobs.EffectInDoubt
	case e.State == record.EffectStarted:
		return jobs.EffectUncertain
	case e.State == record.EffectClear:
		return jobs.EffectRefused
	}
	return jobs.EffectDone
}

// KeptInput is the most bytes that a finished job keeps of its input.
const KeptInput = 8 << 10

// Succeeded returns what is kept of a job that has run to its end, at a cursor. recap may be nil.
func (j *Job) Succeeded(output json.RawMessage, at *record.Cursor, recap *record.Recap, now time.Time) *Final {
	f := j.final(jobs.Succeeded, recap, now)
	f.Output, f.Nodes = output, at.Passed()
	for i := range f.Effects {
		f.Effects[i].Result, f.Effects[i].ResultSize = nil, 0
	}
	return f
}

// Stopped returns what is kept of a job that was cancelled, discarded or undone. It keeps its effects' results, since it has no output to hold them.
func (j *Job) Stopped(status jobs.Status, now time.Time) *Final {
	if e := j.Records.Ending(); e.Kind != "" {
		var b record.Batch
		j.Records.Note(&b, e)
		j.Records.Apply(b)
	}
	f, ended := j.final(status, nil, now), *j
	ended.Status = status
	undoing, _ := j.Records.Undoing() // here and below, what is readable
	f.Undos, f.Undid = j.Records.ShownUndos(true), undoing.Ends != "" && !slices.Contains(ending, j.Status) && j.Status != jobs.Dead
	if f.Nodes, _ = ended.progress(j.Records.Events(), now); status == jobs.Discarded {
		f.Input, f.InputStart, f.InputSize, f.Steps = nil, "", 0, nil
	}
	if failed, _ := j.Records.Failure(); status != jobs.Cancelled && cmp.Or(failed, undoing.Cause) != nil {
		f.Failure = &cmp.Or(failed, undoing.Cause).Summary
	}
	return f
}

// final returns a pointer, since copies of so large a value would make every job grow its stack.
func (j *Job) final(status jobs.Status, recap *record.Recap, now time.Time) *Final {
	f, mask := &Final{Record: j.identity(), Format: j.Format, Enqueued: j.Enqueued}, j.Mask()
	f.Status, f.EndedAt = status, now.UTC().Truncate(time.Millisecond)
	if recap == nil {
		recap = &record.Recap{}
		recap.History, f.HistoryCut = j.Records.History()
		effects, _ := j.Records.Effects() // what is readable
		recap.Effects = pointers(effects)
	}
	f.History, f.OrderKey, f.Tenant = recap.History, mask.Text(f.OrderKey), mask.Text(f.Tenant)
	f.Steps, f.StepsCut = j.Records.Steps(mask)
	f.Effects, f.Usage = describeEffects(recap.Effects, mask), j.Records.Usage()
	for _, e := range recap.Effects {
		if e.Shared != "" && f.BusinessKeys == nil {
			f.BusinessKeys = map[string]time.Duration{}
		}
		if e.Shared != "" {
			f.BusinessKeys[e.Shared] = e.Keep
		}
	}
	f.keepInput(j.Input, mask)
	return f
}

func (f *Final) keepInput(input []byte, mask *redact.Mask) {
	const deepest = 1000 // so that the record can be decoded
	shown := mask.JSON(input)
	if len(shown) <= 8*KeptInput { // it may be indented
		if compact, err := jsonx.Compact(shown); err == nil && len(compact) <= KeptInput && jsonx.CheckNesting(compact, deepest) == nil {
			f.Input = compact
			return
		}
	}
	f.InputStart, f.InputSize = strings.ToValidUTF8(string(shown[:min(len(shown), KeptInput)]), ""), len(input)
}
