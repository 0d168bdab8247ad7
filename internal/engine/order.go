package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// Order is a replay or a resume. An operator stores it, and the next run
// carries it out, since only a worker has the graph to check an edit against.
type Order struct {
	N  int       `json:"n"` // orders are obeyed from the lowest up
	By string    `json:"by,omitempty"`
	At time.Time `json:"at"`

	Replay bool `json:"replay,omitempty"`
	// Fresh begins again from the job's input under a new thread, at least Thread.
	Fresh  bool `json:"fresh,omitempty"`
	Thread int  `json:"thread,omitempty"`

	Set   json.RawMessage `json:"set,omitempty"`   // a compact object
	Merge json.RawMessage `json:"merge,omitempty"` // likewise

	Question *Question       `json:"question,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
}

// Batch returns the change that files the order. It closes the order's
// question, so the caller must make sure that the question is still open.
func (o Order) Batch() Batch {
	var b Batch
	if o.Question != nil {
		b.Delete = []string{o.Question.Key}
	}
	b.put(o.key(), jsonx.Must(o))
	return b
}

func (o Order) key() string { return prefixOrder + strconv.Itoa(o.N) }

func (r Records) orders() ([]Order, error) {
	var orders []Order
	for _, key := range r.keys(prefixOrder) {
		var o Order
		if _, err := r.read(key, &o); err != nil {
			return nil, err
		}
		if o.key() != key || !objectOrNone(o.Set) || !objectOrNone(o.Merge) {
			return nil, damaged("record %q is incomplete", key)
		}
		orders = append(orders, o)
	}
	slices.SortFunc(orders, func(a, b Order) int { return cmp.Compare(a.N, b.N) })
	return orders, nil
}

func objectOrNone(value json.RawMessage) bool { return len(value) == 0 || value[0] == '{' }

func startsFresh(orders []Order) bool {
	return slices.ContainsFunc(orders, func(o Order) bool { return o.Fresh })
}

// obey carries out an order in one commit. If its edit is bad, the job returns
// to where it was, with the reason in its history.
func (r *run) obey(o Order) error {
	previous, _ := r.records.Failure() // a damaged one is dropped with the replay
	if doubt, ok := r.doubt(""); ok && o.Fresh {
		return doubt.err(nil)
	}
	b, err := r.prepare(o, previous)
	if refusal, ok := errors.AsType[*refused](err); ok {
		return r.refuse(o, previous, refusal)
	} else if err != nil {
		return err
	}
	b.Delete = append(b.Delete, o.key())
	event := events.Event{Kind: events.Resumed, At: o.At, By: o.By}
	if o.Replay {
		event.Kind = events.Replayed
		b.Delete = append(b.Delete, keyFailure)
	}
	if o.Fresh {
		event.Message = "from the start, under a new thread"
	}
	if o.Question != nil {
		event.Node = o.Question.Name
		b.Put = append(b.Put, answerRecord(*o.Question, o.Answer))
	}
	r.note(event)
	if fields := o.fields(); len(fields) > 0 {
		r.note(events.Event{Kind: events.Edited, At: o.At, By: o.By, Message: strings.Join(fields, ", ")})
	}
	if o.Replay { // no task runs yet, so the budget needs no lock
		r.budget, r.budgetOwed = budget{Replays: r.budget.Replays + 1, Renewed: r.Now(), Items: r.budget.Items}, true
	}
	return r.commit(b)
}

// refused is an edit that cannot be applied.
type refused struct{ reason error }

func (r *refused) Error() string { return "the edit was refused: " + r.reason.Error() }

func (r *run) refuse(o Order, previous *Failure, refusal *refused) error {
	f := r.failureOf(explain("the edit was refused", refusal.reason))
	r.note(events.Event{Kind: events.EditRefused, By: o.By, Message: strings.TrimPrefix(f.Message, "the edit was refused: ")})
	if o.Replay {
		if previous != nil {
			f.Node, f.Path = previous.Node, previous.Path
			f.Detail = cut(f.Detail+"; the job had failed with: "+previous.Detail, r.Limits.ErrorBytes)
		}
		return &failed{f}
	}
	b := Batch{Delete: []string{o.key()}}
	if o.Question != nil {
		b.put(o.Question.Key, jsonx.Must(o.Question))
		defer r.openQuestion(o.Question.Key)
	}
	return r.commit(b)
}
