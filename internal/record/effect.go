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
)

// EffectState is what is known about an effect.
type EffectState string

// The states.
const (
	EffectStarted EffectState = "started" // a call went out, and its outcome is unknown
	EffectDone    EffectState = "done"
	EffectClear   EffectState = "clear" // no call has had any effect
)

// Hold is why an open call cannot go on as its mode says.
type Hold string

// The holds.
const (
	KeyExpired     Hold = "key_expired"
	RequestChanged Hold = "request_changed"
	ModeChanged    Hold = "mode_changed"
	KeyUsed        Hold = "key_used"
	// Renamed is for an effect with no call, which a new build has put in the place of one that has.
	Renamed Hold = "renamed"
	// Unreached is for a call that must be settled before an undo, and that its node no longer comes to.
	Unreached Hold = "unreached"
)

var holdWords = map[Hold]string{
	KeyExpired:     ", and its key is too old for the provider to know",
	RequestChanged: ", and its request has changed since",
	ModeChanged:    ", and its mode has changed since",
	KeyUsed:        ", and the provider's refusal may be about a key that it has seen before",
	Renamed:        ", under the name that the node had for it before a deploy",
	Unreached:      ", and its node cannot repeat it, so the job cannot tell whether to undo it",
}

// Effect is an effect's record. A business key's shared record has the same form.
type Effect struct {
	ID     string          `json:"id"`
	Name   string          `json:"name"`
	Node   string          `json:"node"`
	Path   string          `json:"path"`
	Mode   graph.Mode      `json:"mode"`
	State  EffectState     `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	// Reply is that of a graph.Result. Secret says that no view shows either.
	Reply  json.RawMessage `json:"reply,omitempty"`
	Secret bool            `json:"secret,omitempty"`
	// Input is the digest of the job's input, if the key follows that.
	Input string `json:"input,omitempty"`
	// Rekeyed counts the keys that were given up, after calls that did not happen.
	Rekeyed int `json:"rekeyed,omitempty"`
	// ByOperator says that an operator of this job gave the result, and so may correct it.
	ByOperator bool `json:"by_operator,omitempty"`
	// Skipped says that the node has gone on without the outcome of an open call, as it had asked to.
	Skipped bool `json:"skipped,omitempty"`
	// Borrowed says that another job or thread made the call under this business key, so that it is not this task's to undo.
	Borrowed bool `json:"borrowed,omitempty"`
	// Undoing says that a business key's owner is undoing its call, so that no other job may take the result.
	Undoing bool `json:"undoing,omitempty"`
	// Spent counts the first of the Rekeyed keys, up to the last under which another task's call happened.
	Spent int `json:"spent,omitempty"`
	// Child is the id of the job that the call enqueues.
	Child string `json:"child,omitempty"`
	// Erased says that the result of a business key was erased, and that Result only stands in for it.
	Erased bool `json:"erased,omitempty"`
	// Dropped is the size of a result that went when its step ended. Result only stands in for that too.
	Dropped int `json:"dropped,omitempty"`

	Token    string    `json:"token,omitempty"`   // makes each intent unlike any other
	First    time.Time `json:"first,omitzero"`    // the first call under this key
	Deadline time.Time `json:"deadline,omitzero"` // after which the call cannot land
	// Lifetime is how long after First the provider knows the key. Zero means that the record does not say.
	Lifetime time.Duration `json:"lifetime,omitempty"`
	// Request is a digest of what the open calls sent, or of the program that sent them. It is empty if they may have differed.
	Request string `json:"request,omitempty"`
	Held    Hold   `json:"held,omitempty"`
	// Arguments has the start of those of a tool's open call, by which an operator can look it up. Only the job's own record has it.
	Arguments string `json:"arguments,omitempty"`

	// Declined says that the provider weighed a call under this key, and refused it as invalid or
	// quota. It may give that answer for as long as it knows the key. Changes is the job's count of them then.
	Declined bool `json:"declined,omitempty"`
	Changes  int  `json:"changes,omitempty"`

	// Refusal is the last call's, without the raw error. Attempt says which of its task's attempts got it.
	Refusal *failure.Summary `json:"refusal,omitempty"`
	Attempt string           `json:"attempt,omitempty"`

	// Offer is set while the open call is with takers. Resume is what their earlier tries have left.
	Offer  *Offer  `json:"offer,omitempty"`
	Resume *Resume `json:"resume,omitempty"`
	// Repeatable is that of graph.Effect. Attempt then says which attempt has the result.
	Repeatable bool `json:"repeatable,omitempty"`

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

// Origin names the enqueuing of a child under a key. A later job with the parent's id and input has the same keys, but another start.
func Origin(key string, started time.Time) string {
	return digest("origin", key, strconv.FormatInt(started.UnixMilli(), 10))
}

// digest hashes length-prefixed parts, so that no two lists share a key.
// Changing it would repeat every effect in flight.
func digest(parts ...string) string {
	text := append(make([]byte, 0, 256), "cairn-key-1"...)
	for _, part := range parts {
		text = append(binary.BigEndian.AppendUint64(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return string(hex.AppendEncode(text[:0], sum[:16]))
}

// Key is the idempotency key that the provider sees.
func (e *Effect) Key() string {
	key := cmp.Or(e.Shared, e.ID)
	if e.Shared == "" && e.Input != "" {
		key = digest("input", key, e.Input)
	}
	if e.Rekeyed > 0 {
		return digest("rekeyed", key, strconv.Itoa(e.Rekeyed))
	}
	return key
}

// WithNewKey returns the record of an effect that did not happen, under a key that no call has used.
func (e Effect) WithNewKey() Effect {
	e.State, e.Held, e.Declined, e.First = EffectClear, "", false, time.Time{}
	e.Rekeyed, e.Refusal, e.Skipped = e.Rekeyed+1, nil, false
	e.Offer, e.Resume = nil, nil
	return e
}

// Withheld returns the record of a business key whose call is about to be undone.
func (e Effect) Withheld() Effect {
	e.Undoing = true
	return e
}

// Restored returns it as it was, once the undo has been given up.
func (e Effect) Restored() Effect {
	e.Undoing = false
	return e
}

// Freed returns the record of a business key whose call no longer counts. The next job calls anew, under a new key.
func (e Effect) Freed() Effect {
	e = e.WithNewKey().Restored()
	e.Spent, e.Result, e.Reply, e.Erased, e.ByOperator = e.Rekeyed, nil, nil, false, false
	if e.Lifetime != graph.Forever {
		e.Keep = max(e.Keep, e.Lifetime) // or the old key would come back while the provider knows it
	}
	return e
}

// ByKey yields the effect once for each key under which it was called, oldest first.
func (e Effect) ByKey(yield func(Effect) bool) {
	if e.Repeatable {
		return
	}
	for n := e.Spent; n < e.Rekeyed; n++ {
		earlier := e
		earlier.State, earlier.Result, earlier.Rekeyed, earlier.First, earlier.Dropped = EffectClear, nil, n, time.Time{}, 0
		earlier.Child = ""
		if !yield(earlier) {
			return
		}
	}
	if e.State != EffectClear || !e.First.IsZero() {
		yield(e)
	}
}

// KeyExpired reports whether the provider may have forgotten the key of an open call.
func (e *Effect) KeyExpired(now time.Time) bool {
	return e.Lifetime > 0 && now.Sub(e.First) >= e.Lifetime
}

// NeedsResolving reports whether no replay can get past the effect until an operator has said what happened.
func (e Effect) NeedsResolving() bool {
	return e.InDoubt() && (e.Mode == graph.AtMostOnce || e.Held == KeyExpired)
}

// InDoubt reports whether the effect may have happened and is unsafe to repeat. One that is with takers has its outcome still to come.
func (e Effect) InDoubt() bool {
	return e.Pending() && e.Offer == nil && (e.Mode != graph.Keyed || e.Held != "")
}

// Pending reports whether the effect has an open call that the job has not passed over.
func (e *Effect) Pending() bool { return e.State == EffectStarted && !e.Skipped && !e.Repeatable }

// Doubt returns the failure of a task that leaves the effect in doubt. cause may be nil.
func (e Effect) Doubt(cause error) error {
	if cause != nil && failure.Classify(cause).Class == failure.InDoubt {
		return cause
	}
	message := fmt.Sprintf("effect %q may or may not have happened%s", e.Name, holdWords[e.Held])
	return &failure.Error{Class: failure.InDoubt, Message: message, Err: cause}
}

// Retention is how long a business key's record is kept. One that is open is kept for ever, unless repeats are harmless.
func (e *Effect) Retention() time.Duration {
	if e.Pending() && e.Lifetime != graph.Forever {
		return 0
	}
	return e.Keep
}

// Record returns the effect as it is stored with its job.
func (e Effect) Record() Record { return Record{prefixEffect + e.ID, e.encode()} }

// SharedValue returns the effect as its business key's record has it. That outlives the job, and so has no arguments.
func (e Effect) SharedValue() []byte {
	e.Arguments = ""
	return e.encode()
}

func (e *Effect) complete() bool {
	return e.State == EffectStarted || e.State == EffectClear || e.State == EffectDone && len(e.Result) > 0
}

// Effect returns an effect and its stored bytes. Both are zero if it has no record.
func (r Records) Effect(id string) (e Effect, stored []byte, err error) {
	if r[prefixEffect+id] == nil {
		return e, nil, nil
	}
	return r.readEffect(id)
}

// readEffect is apart so that an effect with no record allocates none.
func (r Records) readEffect(id string) (e Effect, stored []byte, err error) {
	key := prefixEffect + id
	if _, err = r.read(key, &e); err == nil && (e.ID != id || !e.complete()) {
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

// Effects returns the job's effects, oldest first. It reads on past
// damage, so that one broken record cannot hide an effect in doubt.
func (r Records) Effects() (effects []Effect, damage error) {
	for key := range r {
		id, ok := strings.CutPrefix(key, prefixEffect)
		if !ok {
			continue
		}
		if e, _, err := r.Effect(id); err != nil {
			damage = err
		} else {
			effects = append(effects, e)
		}
	}
	if len(effects) > 1 { // the sort's frame is so large that even an empty one would double each job's stack
		slices.SortFunc(effects, func(a, b Effect) int { return earlier(&a, &b) })
	}
	return effects, damage
}

// SortEffects puts effects in the order in which Effects returns them.
func SortEffects(effects []*Effect) { slices.SortFunc(effects, earlier) }

func earlier(a, b *Effect) int {
	return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name))
}

// EffectKey is the key of an effect's record.
func EffectKey(id string) string { return prefixEffect + id }

// IsEffect reports whether key is that of an effect.
func IsEffect(key string) bool { return strings.HasPrefix(key, prefixEffect) }

// Unsettled returns an open call that the job may yet repeat or ask about, or nil. An edit must
// wait for its outcome: the call would go out with other data, or stand for data that it never had.
func (r Records) Unsettled() *Effect {
	effects, _ := r.Effects() // the run reports any damage
	for _, e := range effects {
		if (e.Pending() || e.Offer != nil) && r.Unfinished(e.Path) {
			return &e
		}
	}
	return nil
}

// EditRefusal says why no edit is taken beside the open call.
func (e Effect) EditRefusal() string {
	if e.Offer != nil {
		return fmt.Sprintf("task %q of node %q has been offered with the data as it is; an edit must wait until a taker has finished it", e.Offer.Name, e.Node)
	}
	return e.Title() + " may have happened with the data as it is; " +
		"an edit must wait until its call returns, or until `cairn dlq resolve` has recorded the outcome"
}

// Title names the effect for an operator. The name alone will not do: every graph file's effect has the same.
func (e Effect) Title() string {
	title := fmt.Sprintf("effect %q of node %q", e.Name, e.Node)
	if e.First.IsZero() {
		return title
	}
	return title + " (sent " + e.First.UTC().Format(time.RFC3339) + ")"
}

// WithoutResult returns the record of a business key with only what keeps its call from being repeated.
func (e Effect) WithoutResult() Effect {
	if e.Refusal, e.Resume, e.Request, e.Input = nil, nil, "", ""; e.State == EffectDone {
		e.Result, e.Reply, e.Erased = json.RawMessage("null"), nil, true
	}
	return e
}

// keptResult is the largest result that outlives its step. Operators want a payment's receipt, and no node reads it again.
const keptResult = 4 << 10

// Bulk is the size of a result that goes when its step ends, and otherwise 0.
func (e *Effect) Bulk() int {
	if e.State != EffectDone || e.ByOperator || len(e.Result)+len(e.Reply) <= keptResult {
		return 0
	}
	return len(e.Result)
}

// WithResultDropped returns the record that such an effect has from then on.
func (e Effect) WithResultDropped(bulk int) Effect {
	e.Result, e.Reply, e.Dropped = json.RawMessage("null"), nil, bulk
	return e
}

// Unfinished reports whether the task at path may be tried again.
func (r Records) Unfinished(path string) bool {
	if r[KeyUndoing] != nil {
		return r.awaitsUndo(path)
	}
	frame := ""
	for _, task := range Lineage(path) {
		c, _ := r.Cursor(frame)
		f := Frame{Path: frame, Cursor: c}
		due := slices.ContainsFunc(c.Due, func(d Due) bool { return VisitOf(task) == f.TaskPath(d) })
		if t, _, _ := r.Task(task, ""); t.Done || r.HasFrame(frame) && !due {
			return false
		}
		frame = task
	}
	return true
}
