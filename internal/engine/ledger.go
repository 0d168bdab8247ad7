package engine

import (
	"slices"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// ledger is what the loop keeps at hand about the job's effects. It answers for one task in a time that does not grow with the others.
type ledger struct {
	all    []*entry
	byPath map[string]*taskEffects
	offers int // the effects that are with takers
}

// entry is an effect's record without its result.
type entry struct {
	record.Effect
	bulky int // see record.Effect.Bulk
}

func (e *entry) open() bool { return e.Pending() }

// taskEffects is about one task, or one visit.
type taskEffects struct {
	own, below []*entry // below has its subgraph's too
	// acted says that an effect at or below it happened, or may have.
	acted bool
}

// trace is what the other effects of a task need to know of one.
type trace struct {
	name, request        string // see record.Effect
	acted, open, offered bool
}

// track takes an effect's record as it has just been stored.
func (l *ledger) track(e *record.Effect) {
	task, lineage := l.at(e.Path), record.Lineage(e.Path)
	i := slices.IndexFunc(task.own, func(own *entry) bool { return own.ID == e.ID })
	if i < 0 {
		i, task.own = len(task.own), append(task.own, new(entry))
		l.all = append(l.all, task.own[i])
		for _, path := range lineage {
			above := l.at(path)
			above.below = append(above.below, task.own[i])
		}
	}
	tracked := task.own[i]
	if tracked.Offer != nil {
		l.offers--
	}
	if tracked.Effect, tracked.bulky = *e, e.Bulk(); e.Offer != nil {
		l.offers++
	}
	if tracked.Result, tracked.Reply = nil, nil; e.State == record.EffectClear || e.Repeatable {
		return
	}
	for _, path := range lineage {
		l.at(path).acted, l.at(record.VisitOf(path)).acted = true, true
	}
}

func (l *ledger) at(path string) *taskEffects {
	if l.byPath == nil {
		l.byPath = map[string]*taskEffects{}
	}
	if l.byPath[path] == nil {
		l.byPath[path] = &taskEffects{}
	}
	return l.byPath[path]
}

func (l *ledger) acted(path string) bool { return l.byPath[path] != nil && l.byPath[path].acted }

// of returns the effects of the task at path.
func (l *ledger) of(path string) []*entry {
	if task := l.byPath[path]; task != nil {
		return task.own
	}
	return nil
}

// under returns the effects at or below path.
func (l *ledger) under(path string) []*entry {
	if path == "" {
		return l.all
	} else if task := l.byPath[path]; task != nil {
		return task.below
	}
	return nil
}

func (l *ledger) traces(path string) (traces []trace) {
	for _, e := range l.of(path) {
		traces = append(traces, trace{e.Name, e.Request, e.State != record.EffectClear && !e.Repeatable, e.State == record.EffectStarted, e.Offer != nil})
	}
	return traces
}

// offered reports whether an effect at or below path is with takers.
func (l *ledger) offered(path string) bool {
	return l.offers > 0 && slices.ContainsFunc(l.under(path), func(e *entry) bool { return e.Offer != nil })
}

// doubt returns an effect in doubt at or below path, or nil.
func (l *ledger) doubt(path string) (found *record.Effect) {
	for _, e := range l.under(path) {
		// One that cannot be reconciled comes first, since no retry may pass it.
		if e.open() && e.InDoubt() && (found == nil || retryReconciles(*found, path)) {
			found = new(e.Effect)
		}
	}
	return found
}

// uncertain reports whether any effect at or below path may have happened unrecorded.
func (l *ledger) uncertain(path string) bool {
	return slices.ContainsFunc(l.under(path), (*entry).open)
}

// retryReconciles reports whether another try of the task at path would ask the provider about e.
func retryReconciles(e record.Effect, path string) bool {
	return e.Mode == graph.Reconcile && e.Held == "" && e.Path == path
}

// unsettled reports whether a task at or below path has an open call that it would go on with. The task at except does not count.
func (l *loop) unsettled(path, except string) bool {
	return slices.ContainsFunc(l.ledger.under(path), func(e *entry) bool { return e.open() && e.Path != except && l.records.Unfinished(e.Path) })
}

// recap returns what the job's final record needs, if this run has written it all.
func (l *loop) recap() *record.Recap {
	if !l.first {
		return nil
	}
	history, whole := l.journal.Whole()
	if !whole {
		return nil
	}
	recap := &record.Recap{History: history, Effects: make([]*record.Effect, len(l.ledger.all))}
	for i, e := range l.ledger.all {
		recap.Effects[i] = &e.Effect
	}
	record.SortEffects(recap.Effects)
	return recap
}
