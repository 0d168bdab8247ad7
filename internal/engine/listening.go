package engine

import (
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// The loop's account of the job's open waits. One that no task will come back to must leave its mailbox's line,
// or it would keep a signal from every other wait.

func (l *loop) trackWait(w record.SignalWait) {
	switch {
	case !w.Open():
		delete(l.listening, w.At)
	case l.listening == nil:
		l.listening = map[string]record.SignalWait{w.At: w}
	default:
		l.listening[w.At] = w
	}
}

// withdrawWaits follows the deletion of records, so that a signal which was set aside for a wait goes to the next at once.
func (l *loop) withdrawWaits(deleted []string) error {
	if len(l.listening) == 0 {
		return nil
	}
	for _, key := range deleted {
		w, open := l.listening[key]
		if delete(l.listening, key); !open || l.Mail == nil {
			continue
		} else if err := l.Mail.Withdraw(l.ctx, w); err != nil {
			l.halt(err)
			return err
		}
	}
	return nil
}

// inheritWait takes a wait that an earlier run has stored.
func (l *loop) inheritWait(w record.SignalWait) {
	if l.trackWait(w); !w.Open() {
		return
	} else if l.inherited == nil {
		l.inherited = map[string][]string{}
	}
	for _, task := range record.Lineage(w.Task()) {
		for _, path := range slices.Compact([]string{task, record.VisitOf(task)}) {
			l.inherited[path] = append(l.inherited[path], w.At)
		}
	}
}

// strayWaits returns the keys of the inherited waits at or below a visit or a task that are still open, and stray.
func (l *loop) strayWaits(path string, stray func(record.SignalWait) bool) []string {
	return slices.DeleteFunc(slices.Clone(l.inherited[path]), func(key string) bool {
		w, open := l.listening[key]
		return !open || !stray(w)
	})
}

// reshapedWaits returns those of a visit whose node has since become a fan-out or a subgraph, or has ceased to be one.
// They go before any task runs, so that the new waits get the signals in order.
func (l *loop) reshapedWaits(visit string, node *graph.Node) []string {
	return l.strayWaits(visit, func(w record.SignalWait) bool {
		task := record.Lineage(w.Task())[strings.Count(visit, "/")-1]
		if inSubgraph := task != w.Task(); inSubgraph && node.Kind == "wait" || !inSubgraph && node.Sub().Name != "" {
			return true
		}
		return (task != visit) != (node.Each != nil)
	})
}

// passedWaits returns those that a try has not come to, though it has ended or waits for something else: its code has changed.
func (l *loop) passedWaits(path string, result *tried) []string {
	if result.status != Succeeded && result.status != Paused && result.wake.IsZero() {
		return nil
	}
	return l.strayWaits(path, func(w record.SignalWait) bool {
		if w.Task() != path {
			return !slices.Contains(result.reached, "subgraph")
		}
		return !slices.Contains(result.reached, "wait "+w.Name())
	})
}
