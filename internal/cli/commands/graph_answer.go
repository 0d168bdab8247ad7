package commands

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/jsonx/schema"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
)

// answer is one --answer. With no question it is for whichever comes next.
type answer struct {
	question string
	value    json.RawMessage
}

func parseAnswers(flags []string) ([]answer, error) {
	var answers []answer
	for _, text := range flags {
		var a answer
		var err error
		if a.value, err = jsonx.Compact([]byte(text)); err != nil {
			name, rest, _ := strings.Cut(text, "=")
			if a.value, err = jsonx.Compact([]byte(rest)); err != nil {
				return nil, cli.Usagef(`--answer %q is neither JSON nor QUESTION=JSON; text needs quotes, as in '"yes"'`, text)
			}
			a.question = name
		}
		answers = append(answers, a)
	}
	return answers, nil
}

// unpause gives a paused job one answer, or lets its clock run to the next thing due.
func (s *session) unpause(ctx context.Context, paused engine.Result) (again bool, _ error) {
	if sent, err := s.signal(ctx, paused); sent || err != nil {
		return sent, err
	}
	s.Tell(sim.LastEvent(paused))
	open, err := paused.Records.Questions()
	if err != nil {
		return false, err
	}
	if len(open) == 0 {
		return false, errors.New("the job is paused, but has no open question")
	}
	q, value := s.takeAnswer(open)
	switch {
	case value != nil:
		err = fits(q, value)
	case s.skipWaits && !paused.Until.IsZero():
		return true, s.skip(ctx, paused.Until)
	case term.Is(s.cmd.InOrStdin()):
		value, err = s.prompt(ctx, q)
	default:
		err = fmt.Errorf("the job asks %q; answer with --answer %s", q.Text, term.Quote(q.Base()+"=JSON"))
	}
	if err != nil {
		return false, err
	}
	s.Command(record.Command{Question: &q, Answer: value})
	return true, nil
}

// takeAnswer uses up an answer that names an open question, or else one that names none.
func (s *session) takeAnswer(open []record.Question) (record.Question, json.RawMessage) {
	for _, named := range []bool{true, false} {
		for _, q := range open {
			i := slices.IndexFunc(s.answers, func(a answer) bool {
				return named && (a.question == q.Name || a.question == q.Base()) || !named && a.question == ""
			})
			if i >= 0 {
				value := s.answers[i].value
				s.answers = slices.Delete(s.answers, i, i+1)
				return q, value
			}
		}
	}
	return open[0], nil
}

func fits(q record.Question, value json.RawMessage) error {
	if err := schema.Check(q.Schema, value); err != nil {
		return fmt.Errorf("the answer to %q does not fit: %w", q.Name, err)
	}
	return nil
}

// prompt asks at the terminal until it gets an answer that fits.
func (s *session) prompt(ctx context.Context, q record.Question) (json.RawMessage, error) {
	lines := bufio.NewScanner(s.cmd.InOrStdin())
	for {
		fmt.Fprintf(s.cmd.ErrOrStderr(), "%s: %s\nanswer (JSON): ", term.Visible(q.Name), term.Lines(q.Text))
		read := make(chan bool, 1)
		go func() { read <- lines.Scan() }() // so that Ctrl-C ends the wait
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case ok := <-read:
			if !ok {
				return nil, fmt.Errorf("%q got no answer", q.Name)
			}
		}
		value, err := jsonx.Compact(lines.Bytes())
		if err != nil {
			err = errors.New(`that is not JSON; type true, false, a number, or "text" in quotes`)
		} else if err = fits(q, value); err == nil {
			return value, nil
		}
		fmt.Fprintln(s.cmd.ErrOrStderr(), term.Visible(err.Error()))
	}
}
