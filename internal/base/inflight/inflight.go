// Package inflight bounds the memory that a worker's jobs take together.
//
// A job keeps some bytes, which it cannot give back, and its tries reserve more before they read or copy something
// large. If all that hold bytes had to wait for more, none would ever finish. So one job at a time may overdraw, in
// one try at a time, and the bound is the limit and that job.
package inflight

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Free is the weight that a job, and each of its tries, may have without being counted. Most never take the lock.
const Free = 256 << 10

// PerByte is how many times a text is in memory while it is read, checked, stored and sent on.
const PerByte = 4

// Weight estimates the memory that JSON text takes once it has been decoded too. Each value and each object adds to it.
func Weight(text []byte) int {
	if len(text) < 1024 {
		return PerByte * len(text)
	}
	return PerByte*len(text) + 64*bytes.Count(text, []byte(",")) + 400*bytes.Count(text, []byte("{"))
}

// Budget is what a worker's jobs share.
type Budget struct {
	limit int

	mu       sync.Mutex
	used     int
	favoured *Account
	waiters  []*waiter // in order of arrival
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit} }

// Account is one job's share. A nil one counts nothing.
type Account struct {
	budget *Budget
	// counted is set once it has anything, and spares the other jobs the lock.
	counted atomic.Bool

	kept, total int
	overdraft   *Hold
	closed      bool
}

// Hold is what one try has reserved.
type Hold struct{ weight int }

type waiter struct {
	account *Account
	hold    *Hold
	weight  int
	granted chan struct{}
}

// Open returns a new job's account.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// Room is how many bytes are free. It can be negative.
func (b *Budget) Room() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room()
}

// Used is how many bytes are counted, and how many reservations wait.
func (b *Budget) Used() (used, waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, len(b.waiters)
}

func (b *Budget) room() int {
	if b.favoured != nil {
		return b.limit - b.used + b.favoured.total
	}
	return b.limit - b.used
}

// Keep says what the job now holds between its tries. It never waits.
func (a *Account) Keep(weight int) {
	if weight <= Free {
		weight = 0
	}
	if a == nil || weight == 0 && !a.counted.Load() {
		return
	}
	a.change(func() {
		a.add(weight - a.kept)
		a.kept = weight
	})
}

// Reserve raises a hold to a weight, and waits for room if need be.
func (a *Account) Reserve(ctx context.Context, h *Hold, weight int) (waited bool, err error) {
	if weight <= Free {
		return false, nil
	}
	w, b := &waiter{a, h, weight, make(chan struct{})}, a.budget
	a.change(func() { b.waiters = append(b.waiters, w) })
	select {
	case <-w.granted:
		return false, nil
	default:
	}
	select {
	case <-w.granted:
		return true, nil
	case <-ctx.Done():
		a.change(func() { b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w }) })
		return true, context.Cause(ctx)
	}
}

// Counted reports whether the job has ever been large enough to count.
func (a *Account) Counted() bool { return a != nil && a.counted.Load() }

// Release gives a hold back. It can be used again.
func (a *Account) Release(h *Hold) {
	if !a.Counted() {
		return
	}
	a.change(func() {
		a.add(-h.weight)
		if h.weight = 0; a.overdraft == h {
			a.overdraft = nil
		}
	})
}

// Close gives back all that the job has, whatever its abandoned tries still do.
func (a *Account) Close() {
	if a.counted.Load() {
		a.change(func() {
			a.add(-a.total)
			a.closed = true
		})
	}
}

func (a *Account) add(weight int) {
	if !a.closed {
		a.total, a.budget.used = a.total+weight, a.budget.used+weight
	}
}

// change does something under the lock, and then serves whoever can go on.
func (a *Account) change(do func()) {
	b := a.budget
	a.counted.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
	if f := b.favoured; f != nil && (f.closed || b.used <= b.limit) {
		b.favoured, f.overdraft = nil, nil
	}
	inLine := false
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		if !b.admits(w, inLine) {
			inLine = inLine || w.account != b.favoured
			return false
		}
		if w.weight > w.hold.weight {
			w.account.add(w.weight - w.hold.weight)
			w.hold.weight = w.weight
		}
		close(w.granted)
		return true
	})
}

// admits may make the waiter's job the favoured one. inLine says that an earlier waiter comes first.
func (b *Budget) admits(w *waiter, inLine bool) bool {
	more, a := w.weight-w.hold.weight, w.account
	switch {
	case more <= 0, a.closed, a.overdraft == w.hold:
		return true
	case a != b.favoured && !inLine && more <= b.room():
		return true
	case b.favoured == nil, a == b.favoured && a.overdraft == nil:
		b.favoured, a.overdraft = a, w.hold
		return true
	}
	return false
}
