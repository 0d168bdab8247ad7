package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
)

// Mode is what a provider offers against a repeated call.
type Mode string

// The modes.
const (
	Keyed      Mode = "keyed"
	Reconcile  Mode = "reconcile"
	AtMostOnce Mode = "at_most_once"
)

// EffectState is what is known about an effect.
type EffectState string

// The states.
const (
	EffectStarted EffectState = "started" // a call went out, and its outcome is unknown
	EffectDone    EffectState = "done"
	EffectClear   EffectState = "clear" // no call has had any effect
)

// Entry is an effect's record in the ledger. A business key's shared record has the same form.
type Entry struct {
	ID     string          `json:"id"`
	Name   string          `json:"name"`
	Node   string          `json:"node"`
	Path   string          `json:"path"`
	Mode   Mode            `json:"mode"`
	State  EffectState     `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	// Rekeyed counts the times an operator said that it did not happen.
	Rekeyed int `json:"rekeyed,omitempty"`

	Token    string    `json:"token,omitempty"`   // makes each intent unlike any other
	First    time.Time `json:"first,omitzero"`    // the first call under this key
	Deadline time.Time `json:"deadline,omitzero"` // after which the call cannot land

	Shared string        `json:"shared,omitempty"` // the id of the business key's record
	Job    string        `json:"job,omitempty"`    // its owner
	Keep   time.Duration `json:"keep,omitempty"`
}

// Key is the idempotency key that the provider sees.
func (e Entry) Key() string {
	key := e.ID
	if e.Shared != "" {
		key = e.Shared
	}
	if e.Rekeyed > 0 {
		return digest("rekeyed", key, strconv.Itoa(e.Rekeyed))
	}
	return key
}

// InDoubt reports whether the effect may have happened and is unsafe to repeat.
func (e Entry) InDoubt() bool { return e.State == EffectStarted && e.Mode != Keyed }

func (e Entry) complete() bool {
	return e.State == EffectStarted || e.State == EffectClear || e.State == EffectDone && len(e.Result) > 0
}

func (e Entry) canReconcile(path string) bool { return e.Mode == Reconcile && e.Path == path }

func (e Entry) err(cause error) error {
	if cause != nil && failure.Classify(cause).Class == failure.InDoubt {
		return cause
	}
	message := fmt.Sprintf("effect %q may or may not have happened", e.Name)
	return &failure.Error{Class: failure.InDoubt, Message: message, Err: cause}
}

// digest hashes length-prefixed parts, so that no two lists share a key.
// Changing it would repeat every effect in flight.
func digest(parts ...string) string {
	text := append(make([]byte, 0, 256), "cairn-key-1"...)
	for _, part := range parts {
		text = append(binary.BigEndian.AppendUint64(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// index reads the budget, and finds the open effects and questions.
func (r *run) index() error {
	_, err := r.records.read(keyBudget, &r.budget)
	for key := range r.records {
		switch {
		case strings.HasPrefix(key, prefixQuestion):
			r.openQuestion(key)
		case strings.HasPrefix(key, prefixEffect):
			// Reading goes on past damage: a fresh replay ignores that, but not an effect in doubt.
			if entry, broken := r.records.entry(key); broken != nil {
				err = broken
			} else {
				r.track(entry)
			}
		}
	}
	return err
}

func (r Records) entry(key string) (Entry, error) {
	var e Entry
	found, err := r.read(key, &e)
	if found && err == nil && (prefixEffect+e.ID != key || !e.complete()) {
		err = damaged("record %q is incomplete", key)
	}
	return e, err
}

func (r *run) track(e Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.State != EffectStarted {
		delete(r.started, e.ID)
		return
	}
	if r.started == nil {
		r.started = map[string]Entry{}
	}
	r.started[e.ID] = e
}

// doubt returns an effect in doubt at or below path.
func (r *run) doubt(path string) (found Entry, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.started {
		// One that cannot be reconciled comes first, since no retry may pass it.
		if e.InDoubt() && under(e.Path, path) && (!ok || found.canReconcile(path)) {
			found, ok = e, true
		}
	}
	return found, ok
}

// uncertain reports whether any effect at or below path may have happened unrecorded.
func (r *run) uncertain(path string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.started {
		if under(e.Path, path) {
			return true
		}
	}
	return false
}
