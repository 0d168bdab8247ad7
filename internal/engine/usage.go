package engine

import (
	"slices"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

func (t *try) Bill(b graph.Bill) {
	t.update(func(r *tried) { r.bills = append(r.bills, b) })
	if t.run.ObserveBill != nil {
		t.run.ObserveBill(b)
	}
}

func (t *try) Spent() (s graph.Spending, err error) {
	var bills []graph.Bill
	t.update(func(r *tried) { bills = slices.Clone(r.bills) })
	err = t.store(func() error {
		return t.run.onLoop(func(l *loop) error {
			s, _ = l.records.Spending(t.path, l.budget.Replays, bills)
			return nil
		})
	})
	return s, err
}

// keepBills adds a try's calls to the job's usage, and to the spending of each task that may yet ask for it.
// They are stored with the try's outcome, so a crash loses both or neither.
func (l *loop) keepBills(t *try) {
	tasks := record.FramesAbove(t.path)
	if t.tried.status != Succeeded && !t.scope.graph.Inner {
		tasks = append(tasks, t.path)
	}
	l.ride(l.records.Billed(t.tried.bills))
	for _, path := range tasks {
		_, spent := l.records.Spending(path, l.budget.Replays, t.tried.bills)
		l.ride(spent)
	}
}
