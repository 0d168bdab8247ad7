package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/jsonx/schema"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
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
func (c *Client) Resume(ctx context.Context, id string, r Resumption) (jobs.Record, error) {
	command := record.Command{By: r.By}
	var errAnswer, errSet, errMerge error
	command.Answer, errAnswer = Argument("answer", r.Answer, jsonx.Compact)
	command.Set, errSet = Argument("set", r.Set, jsonx.Object)
	command.Merge, errMerge = Argument("merge", r.Merge, jsonx.Object)
	if err := errors.Join(errAnswer, errSet, errMerge); err != nil {
		return jobs.Record{}, err
	}
	// Another operator may be answering another question of the same job.
	err := RetryChanged(ctx, func(ctx context.Context) error { return c.fileResumption(ctx, id, r.Question, command) })
	if err != nil {
		return jobs.Record{}, err
	}
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	c.Deliver(ctx, j)
	return j.Describe(), nil
}

func (c *Client) fileResumption(ctx context.Context, id, question string, command record.Command) error {
	j, err := c.Store.Load(ctx, id)
	if err != nil {
		return err
	}
	// A job can have an open question while its other branches run.
	_, allowed := store.Resume.From(j.Status)
	questions, err := j.Records.Questions()
	if err != nil {
		return err
	}
	if len(questions) == 0 || !allowed {
		return Refuse("job %q is %s, and has no open question", id, j.Status)
	}
	a := store.Amendment{ID: id, Generation: j.Generation, Move: store.Resume}
	if command.Answer != nil {
		if command.Question, err = pick(id, questions, question); err != nil {
			return err
		}
		if err := schema.Check(command.Question.Schema, command.Answer); errors.Is(err, schema.ErrUnusable) {
			return fmt.Errorf("question %q: %w", command.Question.Name, err)
		} else if err != nil {
			return Refuse("the answer does not fit question %q: %v", command.Question.Name, err)
		}
		a.Expect, a.Before = record.Record{Key: command.Question.Key, Value: j.Records[command.Question.Key]}, command.Question.Expires
	} else if command.Set == nil && command.Merge == nil {
		return Refuse("job %q needs an answer to %s", id, names(questions))
	}
	command.N, command.At = j.Generation+1, time.Now()
	a.Batch = command.Batch()
	if _, err = c.Store.Amend(ctx, a); errors.Is(err, store.ErrLate) {
		return Refuse("question %q of job %q expired at %s", command.Question.Name, id, command.Question.Expires.Format(time.RFC3339))
	}
	return err
}

// pick finds a question by its full name, or by the end of it where that is enough.
func pick(id string, open []record.Question, name string) (*record.Question, error) {
	var matches []record.Question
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

func names(questions []record.Question) string {
	var quoted []string
	for _, q := range questions[:min(len(questions), 20)] {
		quoted = append(quoted, fmt.Sprintf("%q", q.Name))
	}
	if len(quoted) < len(questions) {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
