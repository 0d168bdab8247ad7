package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/checkpoints"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/schema"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Resumption is an answer to a paused job, an edit of its state, or both.
type Resumption struct {
	Question   string // may be empty if one question is open
	Answer     json.RawMessage
	Set, Merge json.RawMessage
	By         string
}

// Resume files the resumption and wakes the job. The worker checks the edit; if
// it is bad, the job pauses again unchanged, with the reason in its history.
func (c *Control) Resume(ctx context.Context, id string, r Resumption) (jobs.Record, error) {
	order := engine.Order{By: r.By}
	var errAnswer, errSet, errMerge error
	order.Answer, errAnswer = Argument("answer", r.Answer, jsonx.Compact)
	order.Set, errSet = Argument("set", r.Set, jsonx.Object)
	order.Merge, errMerge = Argument("merge", r.Merge, jsonx.Object)
	if err := errors.Join(errAnswer, errSet, errMerge); err != nil {
		return jobs.Record{}, err
	}
	// Another operator may be answering another question of the same job.
	for {
		err := c.fileResumption(ctx, id, r.Question, order)
		if errors.Is(err, checkpoints.ErrChanged) {
			continue
		} else if err != nil {
			return jobs.Record{}, err
		}
		j, err := c.Store.Load(ctx, id)
		if err != nil {
			return jobs.Record{}, err
		}
		c.rouse(ctx, j)
		return Describe(j), nil
	}
}

// Argument checks a piece of JSON from an operator. It returns nil for none, and otherwise fails with jobs.ErrInvalid.
func Argument(name string, text []byte, parse func([]byte) (json.RawMessage, error)) (json.RawMessage, error) {
	if text == nil {
		return nil, nil
	}
	value, err := parse(text)
	if err == nil {
		err = jsonx.CheckNesting(value, wire.DefaultNesting)
	}
	if err != nil {
		return nil, badArgument(fmt.Sprintf("%s is %v", name, err))
	}
	return value, nil
}

type badArgument string

func (b badArgument) Error() string      { return string(b) }
func (badArgument) Is(target error) bool { return target == jobs.ErrInvalid }

func (c *Control) fileResumption(ctx context.Context, id, question string, order engine.Order) error {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return err
	}
	// A job can have an open question while its other branches run.
	open := []jobs.Status{jobs.Paused, jobs.Queued, jobs.Running, jobs.Waiting}
	questions, err := j.Records.Questions()
	if err != nil {
		return err
	}
	if len(questions) == 0 || !slices.Contains(open, j.Status) {
		return Refuse("job %q is %s, and has no open question", id, j.Status)
	}
	a := checkpoints.Amendment{ID: id, Generation: j.Generation, From: open, To: jobs.Queued}
	if order.Answer != nil {
		if order.Question, err = pick(id, questions, question); err != nil {
			return err
		}
		if err := checkAnswer(order.Question, order.Answer); err != nil {
			return err
		}
		a.Expect, a.Before = engine.Record{Key: order.Question.Key, Value: j.Records[order.Question.Key]}, order.Question.Expires
	} else if order.Set == nil && order.Merge == nil {
		return Refuse("job %q needs an answer to %s", id, names(questions))
	}
	order.N, order.At = j.Generation+1, time.Now()
	a.Batch = order.Batch()
	if _, err = c.Store.Amend(ctx, a); errors.Is(err, checkpoints.ErrLate) {
		return Refuse("question %q of job %q expired at %s", order.Question.Name, id, order.Question.Expires.Format(time.RFC3339))
	}
	return err
}

// pick finds a question by its full name, or by the end of it where that is enough.
func pick(id string, open []engine.Question, name string) (*engine.Question, error) {
	var matches []engine.Question
	for _, q := range open {
		if q.Name == name {
			return &q, nil
		}
		if name == "" || strings.HasSuffix(q.Name, "/"+name) {
			matches = append(matches, q)
		}
	}
	switch len(matches) {
	case 0:
		return nil, Refuse("job %q has no open question %q; it has %s", id, name, names(open))
	case 1:
		return &matches[0], nil
	}
	return nil, Refuse("job %q has %d open questions; name one of %s", id, len(matches), names(matches))
}

func names(questions []engine.Question) string {
	var quoted []string
	for _, q := range questions[:min(len(questions), 20)] {
		quoted = append(quoted, fmt.Sprintf("%q", q.Name))
	}
	if len(quoted) < len(questions) {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}

func checkAnswer(q *engine.Question, answer json.RawMessage) error {
	if q.Schema == nil {
		return nil
	}
	compiled, err := schema.Compile(q.Schema)
	if err != nil {
		return fmt.Errorf("the schema of question %q: %w", q.Name, err)
	}
	if err := compiled.Validate(answer); err != nil {
		return Refuse("the answer does not fit question %q: %v", q.Name, err)
	}
	return nil
}
