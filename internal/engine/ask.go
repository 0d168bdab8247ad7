package engine

import (
	"cmp"
	"encoding/json"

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
func (t *try) ask(a graph.Ask, q record.Question) (answer json.RawMessage, _ error) {
	var open *record.Question
	var errOpen error
	if err := t.run.onLoop(func(l *loop) (err error) {
		open, errOpen = l.records.Question(q.Key)
		answer, err = l.records.Answer(q.Key)
		return err
	}); err != nil {
		return nil, err
	}
	if answer != nil {
		if a.Check == nil {
			return answer, nil
		}
		refusal := a.Check(answer)
		if refusal == nil {
			return answer, nil
		}
		refused := events.Event{Kind: events.EditRefused, Node: t.name, Message: "the answer does not fit: " + refusal.Error()}
		t.run.post(func(l *loop) { l.note(refused) })
	}
	switch {
	case errOpen != nil:
		return nil, errOpen
	case open == nil:
		if err := t.run.commitForTry(q.Open(answer != nil), nil); err != nil {
			return nil, err
		}
	// Against the run's start: an answer given in time since then is not visible yet.
	case !open.Expires.IsZero() && !t.run.began.Before(open.Expires):
		if a.Default == nil {
			return nil, failure.New(failure.Expired, "nobody answered in time")
		}
		return a.Default, t.run.commitForTry(open.Close(a.Default), nil)
	}
	return nil, outcome{status: Paused, until: cmp.Or(open, &q).Expires}.asError()
}

func (t *try) question(a graph.Ask) record.Question {
	q := record.Question{
		Key: record.QuestionKey(t.path, a.Name), Name: t.name,
		Text: record.Cut(a.Text, questionBytes), Schema: a.Schema, Asked: t.Now().UTC(),
	}
	if a.Name != "" {
		q.Name += "/" + a.Name
	}
	if a.Expires > 0 {
		q.Expires = q.Asked.Add(a.Expires)
	}
	return q
}
