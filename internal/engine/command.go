package engine

import (
	"slices"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/record"
)

func startsFresh(commands []record.Command) bool {
	return slices.ContainsFunc(commands, func(c record.Command) bool { return c.Fresh })
}

// apply carries out an operator's command in one commit, before any task runs. If its
// edit is bad, the job returns to where it was, with the reason in its history.
func (l *loop) apply(c record.Command) outcome {
	previous, _ := l.records.Failure() // a damaged one is dropped with the replay
	if doubt := l.ledger.doubt(""); doubt != nil && c.Fresh {
		return failedWith(doubt.Doubt(nil))
	}
	edit, err := l.prepare(c, previous)
	if err != nil {
		return failedWith(err)
	}
	if edit.refusal != nil {
		return l.refuse(c, previous, edit.refusal)
	}
	event := events.Event{Kind: events.Resumed, At: c.At, By: c.By}
	if c.Replay {
		event.Kind = events.Replayed
		l.budget = record.Budget{Replays: l.budget.Replays + 1, Renewed: l.Clock.Now(), Items: l.budget.Items}
		l.budgetChanged = true
	}
	if c.Fresh {
		event.Message = "from the start, under a new thread"
	}
	if c.Question != nil {
		event.Node = c.Question.Name
	}
	l.note(event)
	if fields := c.Fields(); len(fields) > 0 {
		l.note(events.Event{Kind: events.Edited, At: c.At, By: c.By, Message: strings.Join(fields, ", ")})
	}
	if err := l.commit(c.Applied(edit.batch)); err != nil {
		return stoppedBy(err)
	}
	return outcome{}
}

func (l *loop) refuse(c record.Command, previous *record.Failure, reason error) outcome {
	const what = "the edit was refused"
	f := record.NewFailure(explain(what, reason), l.Limits.ErrorBytes)
	l.note(events.Event{Kind: events.EditRefused, By: c.By, Message: strings.TrimPrefix(f.Message, what+": ")})
	if c.Replay {
		if previous != nil {
			f.Node, f.Path = previous.Node, previous.Path
			f.Detail = record.Cut(f.Detail+"; the job had failed with: "+previous.Detail, l.Limits.ErrorBytes)
		}
		return failedWith(f)
	}
	if err := l.commit(c.Refused()); err != nil {
		return stoppedBy(err)
	}
	return outcome{}
}
