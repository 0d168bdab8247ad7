package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
)

// Payment is money that a fake provider has moved.
type Payment struct {
	To    string
	Cents int64
	// Effect is the one whose call made it. It is zero if none did.
	Effect record.Effect
}

func (p Payment) String() string { return fmt.Sprintf("%d to %q", p.Cents, p.To) }

type (
	worldKey struct{}
	callKey  struct{}
)

// NotePayment adds a payment to the report of the run that ctx belongs to, if it belongs to one.
func NotePayment(ctx context.Context, to string, cents int64) {
	if w, ok := ctx.Value(worldKey{}).(*world); ok {
		e, _ := ctx.Value(callKey{}).(record.Effect)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.payments = append(w.payments, Payment{to, cents, e})
	}
}

// audit finds what no run may do, however it ends: pay twice for one effect, or leave a call off the record.
func audit(r *Report) []string {
	problems, happened := repeats(r.Calls), map[string]bool{}
	paid := map[[2]string]bool{}
	for _, p := range r.Payments {
		if e, payee := p.Effect, [2]string{p.Effect.ID, p.To}; e.ID != "" {
			if paid[payee] {
				problems = append(problems, fmt.Sprintf("effect %q of node %q paid %q twice", e.Name, e.Node, p.To))
			}
			paid[payee], happened[e.Key()] = true, true
		}
	}
	recorded := map[string]record.EffectState{}
	effects, _ := r.Records.Effects() // one that is damaged counts as missing
	for _, stored := range effects {
		for e := range stored.ByKey {
			recorded[e.Key()] = e.State
		}
	}
	for _, c := range r.Calls {
		if state, found := recorded[c.Key()]; !found {
			problems = append(problems, fmt.Sprintf("effect %q of node %q was called, and is not on record", c.Name, c.Node))
		} else if state == record.EffectClear && (c.Err == nil || happened[c.Key()]) {
			problems = append(problems, fmt.Sprintf("effect %q of node %q happened, and is on record as refused", c.Name, c.Node))
		}
	}
	return slices.Compact(append(problems, leftStanding(r)...))
}

// leftStanding finds, in a job that was undone, the payments whose undos moved no money.
func leftStanding(r *Report) (problems []string) {
	if r.Status != engine.Undone {
		return nil
	}
	all, _ := r.Records.Undos() // the run has just read them
	for _, w := range all {
		back := slices.ContainsFunc(r.Payments, func(p Payment) bool { return record.Under(p.Effect.Path, record.UndoPath(w.Path)) })
		for _, p := range r.Payments {
			if !back && slices.ContainsFunc(w.Happened, func(e record.Effect) bool { return e.ID == p.Effect.ID }) {
				problems = append(problems, fmt.Sprintf("node %q paid %v, and its undo %q paid nothing back", w.Node, p, w.By))
			}
		}
	}
	return problems
}

// overpayments finds the payments that none of some undisturbed runs makes, or makes as often.
func overpayments(got *Report, undisturbed ...*Report) []string {
	var problems []string
	for _, p := range got.Payments {
		same := func(other Payment) bool { return other.To == p.To && other.Cents == p.Cents }
		toPayee := func(other Payment) bool { return other.To == p.To && !record.InUndo(other.Effect.Path) }
		var mostSame, mostToPayee int
		for _, r := range undisturbed {
			mostSame, mostToPayee = max(mostSame, r.count(same)), max(mostToPayee, r.count(toPayee))
		}
		if record.InUndo(p.Effect.Path) {
			continue // audit judges those
		} else if mostSame == 0 {
			problems = append(problems, fmt.Sprintf("it pays %v, which no undisturbed run does", p))
		} else if n := got.count(toPayee); n > mostToPayee {
			problems = append(problems, fmt.Sprintf("it pays %q %d times; undisturbed, %d", p.To, n, mostToPayee))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(problems)))
}

// underpayments finds the payees that get fewer payments than under either of two releases.
func underpayments(got, old, next *Report) []string {
	var problems []string
	for _, p := range old.Payments {
		toPayee := func(other Payment) bool { return other.To == p.To }
		if n, fewest := got.count(toPayee), min(old.count(toPayee), next.count(toPayee)); n < fewest {
			problems = append(problems, fmt.Sprintf("it pays %q %d times; undisturbed, %d", p.To, n, fewest))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(problems)))
}

func (r *Report) count(like func(Payment) bool) (n int) {
	for _, p := range r.Payments {
		if like(p) {
			n++
		}
	}
	return n
}
