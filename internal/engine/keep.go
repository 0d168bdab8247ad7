package engine

import (
	"encoding/json"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/progress"
)

// mostCalls bounds what one try holds until it ends. A step has room for fewer.
const mostCalls = 100

func (t *try) Keep(kind string, sent json.RawMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.sent) < mostCalls {
		t.sent = append(t.sent, progress.Call{Kind: kind, Sent: sent})
	}
}

// keepStep has the next commit store what a try did. One that only began to wait did nothing.
func (l *loop) keepStep(t *try, result *tried) {
	t.mu.Lock()
	step := progress.Step{Node: t.name, Attempt: t.info.Attempt, At: l.Clock.Now().UTC(), Calls: t.sent}
	t.mu.Unlock()
	switch {
	case result.status == Failed || result.status == aborted:
		step.Error = result.err.Error()
	case result.status == Succeeded && !t.info.Routing:
		l.learnWritten(t.scope.graph, result.writes)
		for _, w := range result.writes {
			w = t.scope.graph.Shrink(t.info.State, w)
			step.Writes = append(step.Writes, progress.Write{Field: w.Field, Op: string(w.Op), Value: w.Value})
		}
	case len(step.Calls) == 0:
		return
	}
	if step = record.ShownStep(step, l.mask.Load()); l.nextStep == 0 {
		l.nextStep = l.records.NextStep()
	}
	l.steps = append(l.steps, record.KeptStep(l.nextStep, step))
	if l.nextStep++; l.ObserveStep != nil {
		l.ObserveStep(step)
	}
}
