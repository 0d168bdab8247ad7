package engine

import (
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
)

// The loop's account of the job's offers. One that no try will come back to must not be taken, or run on.
// A taker keeps the work of a job that has only failed, since its replay will want the result.

// recall takes back the offers at or below path, as far as pick says, and stores the ends of those that have one. An error ends the run.
func (l *loop) recall(path string, pick func(*entry) record.Recall) error {
	if l.ledger.offers == 0 || l.Offers == nil {
		return nil
	}
	if l.records[record.KeyUndoing] != nil { // their beats have told them to stop, and no undo should begin beside them
		var stopping []record.Effect
		for _, tracked := range l.ledger.under(path) {
			if tracked.Offer != nil && !tracked.Offer.Undoing && pick(tracked) == record.RecallAll {
				stopping = append(stopping, tracked.Effect)
			}
		}
		l.Offers.Await(l.ctx, stopping)
	}
	for _, tracked := range l.ledger.under(path) {
		if tracked.Offer == nil {
			continue
		} else if how := pick(tracked); how == record.RecallNone {
			continue
		} else if err := l.recallOne(tracked.Effect, how); err != nil {
			l.halt(err)
			return err
		}
	}
	return nil
}

func (l *loop) recallOne(e record.Effect, how record.Recall) error {
	end, err := l.Offers.Look(l.ctx, &e, how, nil)
	if end == nil {
		return err
	}
	next, err := e.EndOffer(l.ctx, l.Store, end)
	if err != nil {
		return err
	} else if err := l.commit(record.Batch{Put: []record.Record{next.Record()}}); err != nil {
		return err
	}
	l.ledger.track(&next)
	l.Offers.Drop(l.ctx, &e)
	return nil
}

// recallOf takes any offer whose task is over. Of the others, it takes the untaken if those are unwanted for now.
func (l *loop) recallOf(e *entry, unwanted bool) record.Recall {
	if !l.records.Unfinished(e.Path) {
		return record.RecallAll
	} else if unwanted {
		return record.RecallUntaken
	}
	return record.RecallNone
}

func recallAllUnless(wanted bool) record.Recall {
	if wanted {
		return record.RecallNone
	}
	return record.RecallAll
}

// recallAfter follows a try that has failed with offers below it, as a subgraph's does. Its time limit is theirs too.
func (l *loop) recallAfter(path string, failed *tried) error {
	how := record.RecallUntaken
	if !failed.deadline.IsZero() && !l.Clock.Now().Before(failed.deadline) {
		how = record.RecallAll
	}
	return l.recall(path, func(*entry) record.Recall { return how })
}

// recallAtEnd comes before the run's result, which then says if it has halted the run.
func (l *loop) recallAtEnd() {
	failed := l.ended.status == Failed
	over := l.ended.status == Succeeded || l.ended.status == Undone || failed && failure.Classify(l.ended.err).Class == failure.Expired && l.overdue()
	if err := l.recall("", func(e *entry) record.Recall {
		if over {
			return record.RecallAll
		}
		return l.recallOf(e, failed)
	}); err != nil {
		l.ended = stoppedBy(err)
	}
}
