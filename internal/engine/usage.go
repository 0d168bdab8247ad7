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

func (t *try) StoreBills() error {
	return t.store(func() error {
		return t.run.request(func(l *loop, reply func(outcome)) {
			t.update(l.addUsage)
			l.write(record.Batch{}, replyOnceStored(reply))
		}).asError()
	})
}

func (l *loop) addUsage(r *tried) {
	l.ride(l.records.Billed(r.bills[r.storedBills:]))
	r.storedBills = len(r.bills)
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
// Spending is stored only with the try's outcome, so a crash does not change what the task's result counts.
func (l *loop) keepBills(t *try) {
	tasks := record.FramesAbove(t.path)
	if t.tried.status != Succeeded && !t.scope.graph.Inner {
		tasks = append(tasks, t.path)
	}
	l.addUsage(&t.tried)
	for _, path := range tasks {
		_, spent := l.records.Spending(path, l.budget.Replays, t.tried.bills)
		l.ride(spent)
	}
}
