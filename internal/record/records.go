// Package record is everything that Cairn stores about a job, and the only code that
// knows its form. It does no I/O: it reads a map of records, and returns batches of
// changes for others to store.
//
// What a release has stored must open in every later one. So add to these types and
// keys, and never change them.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Records are everything stored about an unfinished job's run, each value a JSON text.
type Records map[string][]byte

// The keys, and the type that each holds. path.go says what a path is.
const (
	keyBudget = "budget" // Budget
	// KeyEnding holds the event of a cancellation or a discard.
	KeyEnding = "ending"
	// KeyUndoes is set once a task with an undo has begun, and counts such tasks. KeyUndoing holds an Undoing.
	KeyUndoes  = "undoes"
	KeyUndoing = "undoing"
	// KeyFailure holds a Failure: the run is over until a command arrives.
	KeyFailure = "failure"
	// KeyDamaged is set by a store that found the job's own fields broken.
	KeyDamaged = "damaged"
	// KeyLabels holds the labels that steps have given the job, and KeyRetrace a Retrace.
	KeyLabels  = "labels"
	KeyRetrace = "retrace"
	keyMerged  = "merged" // Merged
	keyUsage   = "usage"  // progress.Usage by model
	// KeyAsked is set once the job has asked a question, and KeyHeldBack once a dependency has made it wait.
	// Questions and waits have no fixed keys, so these spare a search the reading of every job. See also OpenQuestions.
	KeyAsked    = "asked"
	KeyHeldBack = "held_back"

	prefixCursor   = "c:" // + frame path: Cursor
	prefixBase     = "b:" // + frame path: the state that the log starts from, if not the job's input
	prefixLog      = "w:" // + frame path + "@" + n: []graph.Write
	prefixTask     = "t:" // + task path: Task
	prefixQuestion = "q:" // + task path + "?" + name: Question
	prefixAnswer   = "a:" // + task path + "?" + name: the answer
	prefixSignal   = "m:" // + task path + "?" + name: SignalWait
	prefixUndo     = "d:" // + task path: Undo
	prefixSnapshot = "y:" // + the path of a visit: the state that it was given
	prefixAskings  = "n:" // + a question's name without its number: Askings
	prefixItems    = "i:" // + the path of a fan-out's visit: Items
	prefixOutline  = "g:" // + its digest: graph.Outline
	prefixRefusal  = "r:" // + n: why that command was refused
	prefixEffect   = "e:" // + effect id: Effect
	prefixCommand  = "o:" // + n: Command
	prefixSecret   = "s:" // + its digest: redact.Known
	prefixHistory  = "h:" // + n modulo historySize, or "p" and a count modulo actsSize: historyEntry
	prefixRelease  = "u:" // + a dependency's name: release
	prefixStep     = "k:" // + n modulo keptSteps: stepEntry
	prefixSpending = "x:" // + task path: spending
)

// Record is one entry of Records.
type Record struct {
	Key   string
	Value []byte
}

// Apply makes the batch's changes.
func (r Records) Apply(b Batch) {
	for _, key := range b.Delete {
		delete(r, key)
	}
	for _, record := range b.Put {
		r[record.Key] = record.Value
	}
}

// MarkDamaged makes the job fail as damaged when it next runs.
func (r Records) MarkDamaged() { r[KeyDamaged] = flag }

var flag = []byte("true")

func (r Records) keys(prefix string) []string {
	var keys []string
	for key := range r {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys
}

// read decodes a record, and reports whether there was one.
func (r Records) read(key string, into any) (bool, error) {
	raw, ok := r[key]
	if !ok {
		return false, nil
	}
	// Values are spliced as text later on, which is sound only if they are compact.
	raw, err := jsonx.Compact(raw)
	if err == nil && raw[0] != '{' && raw[0] != '[' {
		err = fmt.Errorf("it is %s", jsonx.Kind(raw))
	}
	if err == nil {
		err = json.Unmarshal(raw, into)
	}
	if err != nil {
		return true, damaged("record %q: %v", key, err)
	}
	return true, nil
}

func damaged(format string, args ...any) error {
	return &failure.Error{Class: failure.Structural, Message: "the checkpoint is damaged", Err: damage{fmt.Errorf(format, args...)}}
}

type damage struct{ error }

// IsDamage reports whether err comes from a record that cannot be read. No handler may
// take such a failure: the job would go on from a state that nobody wrote.
func IsDamage(err error) bool {
	_, ok := errors.AsType[damage](err)
	return ok
}
