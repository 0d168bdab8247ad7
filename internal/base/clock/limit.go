package clock

import (
	"context"
	"sync"
	"time"
)

// Limit is a time limit that can be paused. Its context ends as one with a
// deadline does, and each pause moves that deadline on.
type Limit struct {
	context.Context // the parent
	done            chan struct{}
	release         context.CancelFunc
	forgetParent    func() bool

	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time
	pauses   int
	pausedAt time.Time
	err      error
	endChild func()
}

// WithLimit implements Clock.
func (Func) WithLimit(parent context.Context, d time.Duration) (context.Context, *Limit) {
	l := &Limit{Context: parent, done: make(chan struct{}), deadline: time.Now().Add(d), err: parent.Err()}
	if l.err == nil && d <= 0 {
		l.err = context.DeadlineExceeded
	}
	if l.err != nil {
		close(l.done)
	}
	l.timer = time.AfterFunc(d, l.Expire)
	l.forgetParent = context.AfterFunc(parent, func() { l.end(parent.Err()) })
	// Callers get a context of the standard kind. Deriving from any other can cost a goroutine each time.
	var ctx context.Context
	ctx, l.release = context.WithCancel(l)
	return ctx, l
}

// Pause stops the time until Resume. Pauses may overlap.
func (l *Limit) Pause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pauses++; l.pauses == 1 && l.timer.Stop() {
		l.pausedAt = time.Now()
	}
}

// Resume ends one pause.
func (l *Limit) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pauses--; l.pauses == 0 && !l.pausedAt.IsZero() {
		left := l.deadline.Sub(l.pausedAt)
		l.deadline, l.pausedAt = time.Now().Add(left), time.Time{}
		l.timer.Reset(left)
	}
}

// Expire ends the limit now, as its deadline would.
func (l *Limit) Expire() { l.end(context.DeadlineExceeded) }

// Release cancels the context, and frees its timer.
func (l *Limit) Release() {
	l.release()
	l.forgetParent()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	l.pausedAt = time.Time{}
}

func (l *Limit) end(err error) {
	l.mu.Lock()
	if l.err != nil {
		l.mu.Unlock()
		return
	}
	l.err = err
	close(l.done)
	endChild := l.endChild
	l.mu.Unlock()
	if endChild != nil {
		endChild()
	}
}

// Deadline implements context.Context.
func (l *Limit) Deadline() (time.Time, bool) {
	outer, _ := l.Context.Deadline()
	l.mu.Lock()
	defer l.mu.Unlock()
	return Earlier(outer, l.deadline), true
}

// Done implements context.Context.
func (l *Limit) Done() <-chan struct{} { return l.done }

// Err implements context.Context.
func (l *Limit) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// AfterFunc is how package context attaches the Limit's one child. Ending a child twice is harmless.
func (l *Limit) AfterFunc(endChild func()) (stop func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endChild = endChild; l.err != nil {
		go endChild()
	}
	return func() bool { return false }
}
