package engine

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

const questionBytes = 16 << 10

func (t *try) Ask(a graph.Ask) (answer json.RawMessage, err error) {
	q := t.question(a)
	if t.again("question " + a.Name) {
		return nil, structural("question %q is asked twice in one try; give each question its own name", q.Name)
	}
	err = t.store(func() (err error) {
		answer, err = t.ask(a, q)
		return err
	})
	return answer, err
}

// ask returns the answer. If there is none, it makes sure that a question is open: q, if none is yet.
func (t *try) ask(a graph.Ask, q record.Question) (json.RawMessage, error) {
	var answer record.Answer
	var open *record.Question
	var count record.Record
	var errOpen error
	if err := t.run.onLoop(func(l *loop) (err error) {
		if !a.Exact {
			q.Stamp = strconv.Itoa(l.budget.Edits) + " " + l.Program
		}
		if q, count, err = l.records.Number(q); err != nil {
			return err
		}
		open, errOpen = l.records.Question(q.Key)
		answer, err = l.records.Answer(q.Key)
		return err
	}); err != nil {
		return nil, err
	}
	opening := q.Open(answer.Value != nil)
	opening.Put = append(opening.Put, count)
	if answer.Value != nil {
		refusal := checkAnswer(a, q, answer)
		if refusal = t.run.mask.Load().Text(refusal); refusal == "" {
			return answer.Value, t.takeAnswer(q, answer)
		}
		opening.Put = append(opening.Put, record.Refusal(answer.Unchecked, refusal))
		t.run.post(func(l *loop) { l.note(events.Event{Kind: events.EditRefused, Node: t.name, Message: refusal}) })
	}
	switch {
	case errOpen != nil:
		return nil, errOpen
	case t.settling:
		return nil, goesNoFurther.asError()
	case open == nil, q.Reworded(open.Wording()):
		if err := t.run.commitForTry(opening, nil); err != nil {
			return nil, err
		}
		open = &q
	// Against the run's start: an answer given in time since then is not visible yet.
	case !open.Expires.IsZero() && !t.run.began.Before(open.Expires):
		if a.Default == nil {
			return nil, failure.New(failure.Expired, "nobody answered in time")
		}
		return a.Default, t.run.commitForTry(open.Close(a.Default), nil)
	}
	return nil, outcome{status: Paused, until: open.Expires}.asError()
}

// checkAnswer returns why the node cannot use an answer, or nothing.
func checkAnswer(a graph.Ask, q record.Question, answer record.Answer) string {
	if answer.To != nil && q.Reworded(*answer.To) { // or a yes to the old text would stand for the new
		return fmt.Sprintf("the question has changed since it was asked, and is now %q", q.Name)
	}
	if a.Check != nil {
		if err := a.Check(answer.Value); err != nil {
			return "the answer does not fit: " + err.Error()
		}
	}
	return ""
}

// takeAnswer tells whoever waits to hear that the node could use the answer.
func (t *try) takeAnswer(q record.Question, answer record.Answer) error {
	if answer.Unchecked == 0 {
		return nil
	}
	return t.run.commitForTry(record.Batch{Put: []record.Record{q.Answered(q.Bind(answer.Value))}}, nil)
}

func (t *try) question(a graph.Ask) record.Question {
	q := record.Question{
		Key: record.QuestionKey(t.path, a.Name), Name: t.name,
		Text: record.Cut(t.run.mask.Load().Text(a.Text), questionBytes), Schema: a.Schema, Asked: t.Now().UTC(),
	}
	if a.Name != "" {
		q.Name += "/" + a.Name
	}
	if a.Expires > 0 {
		q.Expires = q.Asked.Add(a.Expires)
	}
	return q
}
