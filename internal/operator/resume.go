package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sethvargo/go-retry"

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

// How long Resume waits for a worker's verdict on an edit, and on an answer alone.
const (
	editPatience   = 10 * time.Second
	answerPatience = 2 * time.Second
)

var errUnchecked = errors.New("no worker has checked it yet")

// Resume files the resumption and wakes the job. Only a worker can check an edit, or tell that a
// question has changed, so Resume waits for one. A refusal is jobs.ErrRefused.
func (c *Client) Resume(ctx context.Context, id string, r Resumption) (jobs.Record, error) {
	return c.ResumeAnd(ctx, id, r, c.Get)
}

// ResumeAnd is Resume with a choice of what is returned.
func (c *Client) ResumeAnd(ctx context.Context, id string, r Resumption, view View) (jobs.Record, error) {
	command := record.Command{By: r.By}
	var errAnswer, errSet, errMerge error
	command.Answer, errAnswer = Argument("answer", r.Answer, jsonx.Compact)
	command.Set, errSet = Argument("set", r.Set, jsonx.Object)
	command.Merge, errMerge = Argument("merge", r.Merge, jsonx.Object)
	if err := errors.Join(errAnswer, errSet, errMerge); err != nil {
		return jobs.Record{}, err
	}
	// Another operator may be answering another question of the same job.
	err := store.RetryChanged(ctx, func(ctx context.Context) error {
		if len(command.Fields()) == 0 {
			if err := c.fileResumption(ctx, id, r.Question, &command, c.Store.AtRest); !errors.Is(err, jobs.ErrRefused) {
				return err
			}
		}
		return c.fileResumption(ctx, id, r.Question, &command, c.Store.Load) // an edit needs the state, and a refusal the history
	})
	if err != nil {
		return jobs.Record{}, err
	}
	j, err := c.Store.Peek(ctx, id)
	if err != nil {
		return jobs.Record{}, err
	}
	filed, err := view(ctx, id)
	if c.Deliver(ctx, j); err == nil {
		err = c.awaitVerdict(ctx, id, command)
	}
	if err != nil {
		return jobs.Record{}, err
	}
	return filed, nil
}

func (c *Client) fileResumption(ctx context.Context, id, question string, command *record.Command, load func(context.Context, string) (*store.Job, error)) error {
	j, err := load(ctx, id)
	if err != nil {
		return err
	}
	// A job can have an open question while its other branches run.
	if _, allowed := store.Resume.From(j.Status); !allowed {
		return Refuse("job %q is %s, and has no open question%s", id, j.Status, record.AnsweredIn(j.Describe().History, question))
	}
	if j.Records[record.KeyEnding] != nil { // the questions of its undos come later
		return Refuse("job %q is being undone and will end %s, so it has no open question", id, j.Undoing())
	}
	open, err := j.Records.Questions()
	if err != nil {
		return err
	}
	picked, err := j.Records.Pick(open, question)
	a := store.Amendment{ID: id, Queue: j.Queue, Generation: j.Generation, Move: store.Resume}
	switch {
	case len(open) == 0:
		return Refuse("job %q is %s, and %v", id, j.Status, err)
	case command.Answer == nil && command.Set == nil && command.Merge == nil:
		return Refuse("job %q needs an answer to %s", id, record.QuestionNames(open))
	case command.Answer == nil && question == "":
	case err != nil:
		return Refuse("job %q %v", id, err)
	case command.Answer == nil:
		command.For = record.AskedBy(picked.Key)
	default:
		if err := schema.Check(picked.Schema, command.Answer); errors.Is(err, schema.ErrUnusable) {
			return fmt.Errorf("question %q: %w", picked.Name, err)
		} else if err != nil {
			return Refuse("the answer does not fit question %q: %v", picked.Name, err)
		}
		command.Question, a.Expect, a.Before = picked, record.Record{Key: picked.Key, Value: j.Records[picked.Key]}, picked.Expires
	}
	if err := CheckEdit(j, *command); err != nil {
		return err
	}
	command.N, command.At = j.Generation+1, time.Now()
	a.Batch = command.Batch()
	if _, err = c.Store.Amend(ctx, a); errors.Is(err, store.ErrLate) {
		return Refuse("question %q of job %q expired at %s", picked.Name, id, picked.Expires.Format(time.RFC3339))
	}
	return err
}

// awaitVerdict waits until a worker has taken or refused a command.
func (c *Client) awaitVerdict(ctx context.Context, id string, command record.Command) error {
	edits, patience := len(command.Fields()) > 0, answerPatience
	if edits {
		patience = editPatience
	}
	var applied bool
	began, polls := time.Now(), retry.WithCappedDuration(100*time.Millisecond, retry.NewExponential(5*time.Millisecond))
	unchecked := func() error {
		if time.Since(began) > patience {
			return errUnchecked
		}
		return retry.RetryableError(errUnchecked)
	}
	err := retry.Do(ctx, polls, func(ctx context.Context) error {
		j, err := c.Store.Peek(ctx, id, append(command.VerdictKeys(), record.KeyEnding)...)
		if err != nil {
			return unchecked() // the command is filed, whatever Redis says now
		}
		var checked bool
		var reason string
		switch applied, checked, reason = j.Records.Verdict(command); {
		case reason != "":
			return Refuse("job %q still waits for an answer: %s", id, reason)
		case (j.Status == jobs.Cancelled || j.Records[record.KeyEnding] != nil) && !applied:
			return Refuse("job %q has been cancelled meanwhile", id)
		case !checked:
			return unchecked()
		}
		return nil
	})
	switch {
	case !errors.Is(err, errUnchecked):
		return err
	case edits && !applied:
		return fmt.Errorf("the edit of job %q is stored, but %w; if it does not fit, the job stays as it was, and `cairn job show` has the reason", id, err)
	}
	return nil // the answer fits its schema. If its node refuses it after all, the question opens again
}
