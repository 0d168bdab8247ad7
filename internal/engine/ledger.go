package engine

import (
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// ledger is what the loop keeps at hand about the job's effects.
type ledger struct {
	open map[string]record.Effect // those with no known outcome, by id
	// acted has the paths of the tasks whose effects happened or may have, of the tasks above them, and of their visits.
	acted map[string]bool
	// byTask has each task's effects by name.
	byTask map[string]map[string]trace
	// openUnder has the ids of the open ones at or below each task, and bulky those of a task's whose results go with it.
	openUnder, bulky idsByPath
}

type idsByPath map[string]map[string]bool

func (m idsByPath) set(path, id string, member bool) {
	switch {
	case !member:
		delete(m[path], id)
	case m[path] == nil:
		m[path] = map[string]bool{id: true}
	default:
		m[path][id] = true
	}
}

// trace is what the other effects of a task need to know of one.
type trace struct {
	request string // see record.Effect
	acted   bool
}

// track takes an effect's record as it has just been stored.
func (l *ledger) track(e record.Effect) {
	delete(l.open, e.ID)
	if l.acted == nil {
		l.open, l.acted, l.byTask = map[string]record.Effect{}, map[string]bool{}, map[string]map[string]trace{}
		l.openUnder, l.bulky = idsByPath{}, idsByPath{}
	}
	lineage := record.Lineage(e.Path)
	for _, path := range append(lineage, "") {
		l.openUnder.set(path, e.ID, e.State == record.EffectStarted)
	}
	l.bulky.set(e.Path, e.ID, e.Bulky())
	if l.byTask[e.Path] == nil {
		l.byTask[e.Path] = map[string]trace{}
	}
	if l.byTask[e.Path][e.Name] = (trace{e.Request, e.State != record.EffectClear}); e.State == record.EffectClear {
		return
	}
	if e.State == record.EffectStarted {
		l.open[e.ID] = e
	}
	for _, path := range lineage {
		l.acted[path], l.acted[record.VisitOf(path)] = true, true
	}
}

// doubt returns an effect in doubt at or below path, or nil.
func (l *ledger) doubt(path string) (found *record.Effect) {
	for id := range l.openUnder[path] {
		// One that cannot be reconciled comes first, since no retry may pass it.
		if e := l.open[id]; e.InDoubt() && (found == nil || retryReconciles(*found, path)) {
			found = new(e)
		}
	}
	return found
}

// uncertain reports whether any effect at or below path may have happened unrecorded.
func (l *ledger) uncertain(path string) bool { return len(l.openUnder[path]) > 0 }

// retryReconciles reports whether another try of the task at path would ask the provider about e.
func retryReconciles(e record.Effect, path string) bool {
	return e.Mode == graph.Reconcile && e.Held == "" && e.Path == path
}

// unsettled reports whether a task at or below path has an open call that it would go on with. The task at except does not count.
func (l *loop) unsettled(path, except string) bool {
	for id := range l.ledger.openUnder[path] {
		if e := l.ledger.open[id]; e.Path != except && l.records.Unfinished(e.Path) {
			return true
		}
	}
	return false
}
