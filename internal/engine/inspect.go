package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/jsonx"
)

// Position is where a run stands, as far as its records tell without the graph.
type Position struct {
	// State is nil if the input is no JSON object or the checkpoint is damaged.
	State  json.RawMessage
	Thread int
	// Done lists the nodes that have finished a visit, and Due those that run
	// next. Due is empty before the first commit, when the start nodes are due.
	Done, Due []string
	Effects   []Entry
	Questions []Question
	Failure   *Failure
}

// Inspect reads all it can. Its error names what was damaged.
func (r Records) Inspect(input []byte) (Position, error) {
	var p Position
	c, state, _, err := r.frame("", input, nil)
	if state == nil && err == nil {
		state, _ = ParseState(input) // a bad input is the job's failure, not damage
	}
	if state != nil {
		p.State = state.JSON()
	}
	p.Thread = c.Thread
	p.Done, p.Due = r.progress(c)

	var errFailure, errEffects, errQuestions error
	p.Failure, errFailure = r.Failure()
	p.Effects, errEffects = r.Effects()
	p.Questions, errQuestions = r.Questions()
	return p, errors.Join(err, errFailure, errEffects, errQuestions)
}

func (r Records) progress(c cursor) (done, next []string) {
	f := frame{cursor: c}
	pending := map[string]bool{}
	for _, d := range c.Due {
		var t taskRecord
		if _, _ = r.read(prefixTask+f.taskPath(d), &t); !t.Done { // unreadable counts as not done
			next = append(next, d.name())
			pending[d.ID] = true
		}
	}
	for id, visits := range c.Visits {
		if visits > 1 || !pending[id] {
			done = append(done, id)
		}
	}
	slices.Sort(done)
	return done, next
}

// Effects returns the effects that happened or may have, oldest first.
func (r Records) Effects() ([]Entry, error) {
	var entries []Entry
	var damage error
	for _, key := range r.keys(prefixEffect) {
		if e, err := r.entry(key); err != nil {
			damage = err
		} else if e.State != EffectClear {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name))
	})
	return entries, damage
}

// Questions returns the open questions by name.
func (r Records) Questions() ([]Question, error) {
	var questions []Question
	for _, key := range r.keys(prefixQuestion) {
		var q Question
		if _, err := r.read(key, &q); err != nil {
			return nil, err
		}
		questions = append(questions, q)
	}
	slices.SortFunc(questions, func(a, b Question) int { return strings.Compare(a.Name, b.Name) })
	return questions, nil
}

// Resolved returns the entry after an operator's word on its outcome. An effect
// that did not happen gets a new key, since a provider may have kept an error under the old.
func (e Entry) Resolved(happened bool, result json.RawMessage) Entry {
	if happened {
		if result == nil {
			result = json.RawMessage("null")
		}
		e.State, e.Result = EffectDone, result
		return e
	}
	e.State = EffectClear
	e.Rekeyed++
	return e
}

// Record returns the entry as it is stored with its job.
func (e Entry) Record() Record { return Record{prefixEffect + e.ID, jsonx.Must(e)} }

// Thread returns the job's own thread, or 0 if its cursor cannot be read.
func (r Records) Thread() int {
	var c cursor
	_, _ = r.read(prefixCursor, &c)
	return c.Thread
}

// KeyFailure is the record that Records.Failure reads, for stores that load only some.
const KeyFailure = keyFailure
