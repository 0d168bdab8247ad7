package engine

import (
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// ledger has the job's effects that have no known outcome, by id.
type ledger map[string]record.Effect

// track takes an effect's record as it has just been stored.
func (l *ledger) track(e record.Effect) {
	if e.State != record.EffectStarted {
		delete(*l, e.ID)
		return
	}
	if *l == nil {
		*l = ledger{}
	}
	(*l)[e.ID] = e
}

// doubt returns an effect in doubt at or below path, or nil.
func (l *ledger) doubt(path string) (found *record.Effect) {
	for _, e := range *l {
		// One that cannot be reconciled comes first, since no retry may pass it.
		if e.InDoubt() && record.Under(e.Path, path) && (found == nil || retryReconciles(*found, path)) {
			found = new(e)
		}
	}
	return found
}

// uncertain reports whether any effect at or below path may have happened unrecorded.
func (l *ledger) uncertain(path string) bool {
	for _, e := range *l {
		if record.Under(e.Path, path) {
			return true
		}
	}
	return false
}

// retryReconciles reports whether another try of the task at path would ask the provider about e.
func retryReconciles(e record.Effect, path string) bool {
	return e.Mode == graph.Reconcile && e.Path == path
}
