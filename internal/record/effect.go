package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// EffectState is what is known about an effect.
type EffectState string

// The states.
const (
	EffectStarted EffectState = "started" // a call went out, and its outcome is unknown
	EffectDone    EffectState = "done"
	EffectClear   EffectState = "clear" // no call has had any effect
)

// Effect is an effect's record. A business key's shared record has the same form.
type Effect struct {
	ID     string          `json:"id"`
	Name   string          `json:"name"`
	Node   string          `json:"node"`
	Path   string          `json:"path"`
	Mode   graph.Mode      `json:"mode"`
	State  EffectState     `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	// Rekeyed counts the times an operator said that it did not happen.
	Rekeyed int `json:"rekeyed,omitempty"`
	// ByOperator says that an operator of this job gave the result, and so may correct it.
	ByOperator bool `json:"by_operator,omitempty"`

	Token    string    `json:"token,omitempty"`   // makes each intent unlike any other
	First    time.Time `json:"first,omitzero"`    // the first call under this key
	Deadline time.Time `json:"deadline,omitzero"` // after which the call cannot land

	Shared string        `json:"shared,omitempty"` // the id of the business key's record
	Job    string        `json:"job,omitempty"`    // its owner
	Keep   time.Duration `json:"keep,omitempty"`
}

// EffectID names an effect of the task at path. graphName is that of the job's own graph.
func EffectID(namespace, graphName, job, path, name string) string {
	return digest("effect", namespace, graphName, job, path, name)
}

// SharedID names the record of a business key.
func SharedID(namespace, businessKey string) string {
	return digest("business", namespace, businessKey)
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

// Key is the idempotency key that the provider sees.
func (e Effect) Key() string {
	key := cmp.Or(e.Shared, e.ID)
	if e.Rekeyed > 0 {
		return digest("rekeyed", key, strconv.Itoa(e.Rekeyed))
	}
	return key
}

// InDoubt reports whether the effect may have happened and is unsafe to repeat.
func (e Effect) InDoubt() bool { return e.State == EffectStarted && e.Mode != graph.Keyed }

// Doubt returns the failure of a task that leaves the effect in doubt. cause may be nil.
func (e Effect) Doubt(cause error) error {
	if cause != nil && failure.Classify(cause).Class == failure.InDoubt {
		return cause
	}
	message := fmt.Sprintf("effect %q may or may not have happened", e.Name)
	return &failure.Error{Class: failure.InDoubt, Message: message, Err: cause}
}

// Retention is how long a business key's record is kept. One in doubt is kept for ever.
func (e Effect) Retention() time.Duration {
	if e.InDoubt() {
		return 0
	}
	return e.Keep
}

// Record returns the effect as it is stored with its job. The value serves for a business key too.
func (e Effect) Record() Record { return Record{prefixEffect + e.ID, jsonx.Must(e)} }

func (e Effect) complete() bool {
	return e.State == EffectStarted || e.State == EffectClear || e.State == EffectDone && len(e.Result) > 0
}

// Effect returns an effect and its stored bytes. Both are zero if it has no record.
func (r Records) Effect(id string) (e Effect, stored []byte, err error) {
	key := prefixEffect + id
	found, err := r.read(key, &e)
	if found && err == nil && (e.ID != id || !e.complete()) {
		err = damaged("record %q is incomplete", key)
	}
	return e, r[key], err
}

// ParseShared reads the record of a business key.
func ParseShared(stored []byte) (e Effect, err error) {
	if err := json.Unmarshal(stored, &e); err != nil {
		return e, damaged("the record of a business key: %v", err)
	}
	if !e.complete() {
		return e, damaged("the record of a business key is incomplete")
	}
	return e, nil
}

// Effects returns the effects that happened or may have, oldest first. It reads on past
// damage, so that one broken record cannot hide an effect in doubt.
func (r Records) Effects() (effects []Effect, damage error) {
	for key := range r {
		id, ok := strings.CutPrefix(key, prefixEffect)
		if !ok {
			continue
		}
		if e, _, err := r.Effect(id); err != nil {
			damage = err
		} else if e.State != EffectClear {
			effects = append(effects, e)
		}
	}
	if len(effects) > 1 { // the sort's frame is so large that even an empty one would double each job's stack
		slices.SortFunc(effects, func(a, b Effect) int {
			return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name))
		})
	}
	return effects, damage
}
