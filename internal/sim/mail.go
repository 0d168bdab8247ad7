package sim

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Mail is an engine.Mail for one job. Its zero value is ready.
type Mail struct {
	mu     sync.Mutex
	unread []graph.Signal
	aside  map[string]graph.Signal // by the wait's id
	seen   map[[3]string]bool
}

// Send stores a signal, unless its id has been seen.
func (m *Mail) Send(s graph.Signal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen == nil {
		m.seen, m.aside = map[[3]string]bool{}, map[string]graph.Signal{}
	}
	if id := [3]string{s.Name, s.Key, s.ID}; !m.seen[id] {
		m.seen[id], m.unread = true, append(m.unread, s)
	}
}

// Unread returns the signals that no wait has taken.
func (m *Mail) Unread() []graph.Signal {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.unread)
}

// Take implements engine.Mail.
func (m *Mail) Take(_ context.Context, _ string, w record.SignalWait, expire bool) (*graph.Signal, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, found := m.aside[w.ID]
	if i := slices.IndexFunc(m.unread, func(s graph.Signal) bool { return Ends(s, w) }); i >= 0 && !found {
		s, found = m.unread[i], true
		m.aside[w.ID], m.unread = s, slices.Delete(m.unread, i, i+1)
	}
	if !found {
		return nil, expire, nil
	}
	return &s, false, nil
}

// Withdraw implements engine.Mail.
func (m *Mail) Withdraw(_ context.Context, w record.SignalWait) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, found := m.aside[w.ID]; found && w.Signal == nil {
		m.unread = slices.Insert(m.unread, 0, s)
	}
	delete(m.aside, w.ID)
	return nil
}

// Ends reports whether a signal is one that a wait takes.
func Ends(s graph.Signal, w record.SignalWait) bool {
	return s.Key == w.Key && slices.Contains(w.Names, s.Name) && (w.Expires.IsZero() || !s.SentAt.After(w.Expires))
}

// OpenWaits returns a job's, in the order of their tasks' paths.
func OpenWaits(r record.Records) []record.SignalWait {
	waits := slices.DeleteFunc(r.SignalWaits(), func(w record.SignalWait) bool { return !w.Open() })
	slices.SortFunc(waits, func(a, b record.SignalWait) int { return cmp.Compare(a.At, b.At) })
	return waits
}

// disturbedMail makes each change to a mailbox a write at which a job can be disturbed.
type disturbedMail struct {
	*Mail
	store *disturbedStore
}

func (m disturbedMail) Take(ctx context.Context, job string, w record.SignalWait, expire bool) (s *graph.Signal, expired bool, err error) {
	err = m.store.write(func() string { return "a look into the mailbox" }, false, func() { s, expired, _ = m.Mail.Take(ctx, job, w, expire) })
	return s, expired, err
}

func (m disturbedMail) Withdraw(ctx context.Context, w record.SignalWait) error {
	return m.store.write(func() string { return "the end of a wait in its mailbox" }, false, func() { _ = m.Mail.Withdraw(ctx, w) })
}
