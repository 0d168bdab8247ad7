package engine

import (
	"errors"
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
	l.learnSecrets(l.graph, c.Set)
	undoing, err := l.records.Undoing()
	if err != nil {
		return failedWith(err)
	} else if undoing.Ends != "" && c.Fresh {
		return l.refuse(c, previous, errors.New("a job that is being undone cannot start again"))
	}
	if doubt := l.ledger.doubt(""); doubt != nil && c.Fresh {
		return failedWith(doubt.Doubt(nil))
	}
	if len(c.Fields()) > 0 && !c.Fresh {
		if open := l.records.Unsettled(); open != nil {
			return l.refuse(c, previous, errors.New(open.EditRefusal()))
		}
	}
	merged := l.records.Merged()
	hadMerges := len(merged) > 0
	c.Repeats = merged.Take(c)
	edit, err := l.prepare(c, previous)
	if err != nil {
		return failedWith(err)
	}
	if edit.refusal != nil {
		return l.refuse(c, previous, edit.refusal)
	}
	if c.Replay {
		l.budget = record.Budget{Replays: l.budget.Replays + 1, Renewed: l.Clock.Now(), Edits: l.budget.Edits, Items: l.budget.Items}
		l.budgetChanged = true
	}
	l.note(c.Event())
	edit.batch.Delete = append(edit.batch.Delete, l.records.Conflicting(previous)...)
	if fields := c.Fields(); len(fields) > 0 {
		l.budget.Edits++
		l.budgetChanged = true
		message := strings.Join(fields, ", ")
		if len(c.Repeats) > 0 {
			message += "; an earlier replay's merge of " + strings.Join(c.Repeats, ", ") + " was the same, and counts once"
		}
		l.note(events.Event{Kind: events.Edited, At: c.At, By: c.By, Message: message})
		if undoing.Ends != "" {
			undoing.Edited = slices.Compact(slices.Sorted(slices.Values(append(undoing.Edited, fields...))))
			edit.batch.Put = append(edit.batch.Put, undoing.Record())
		}
		if hadMerges || len(merged) > 0 {
			edit.batch.Put = append(edit.batch.Put, merged.Record())
		}
	}
	if err := l.commit(c.Applied(edit.batch)); err != nil {
		return stoppedBy(err)
	}
	return outcome{}
}

func (l *loop) refuse(c record.Command, previous *record.Failure, reason error) outcome {
	const what = "the edit was refused"
	f := record.NewFailure(explain(what, reason), l.Limits.ErrorBytes)
	why := l.mask.Load().Text(strings.TrimPrefix(f.Message, what+": "))
	l.note(events.Event{Kind: events.EditRefused, By: c.By, Message: why})
	if c.Replay {
		if previous != nil {
			f.Node, f.Path, f.Conflict, f.Dropped = previous.Node, previous.Path, previous.Conflict, previous.Dropped
			f.Detail = record.Cut(f.Detail+"; the job had failed with: "+previous.Detail, l.Limits.ErrorBytes)
		}
		return failedWith(f)
	}
	if err := l.commit(c.Refused(why)); err != nil {
		return stoppedBy(err)
	}
	return outcome{}
}
