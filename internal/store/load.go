package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// A job can have many megabytes, and Redis serves nobody else while it reads them. So each reader asks only for its part.

// jobFields are those of a job's hash that parseJob reads, but for the input.
var jobFields = []string{
	"format", "graph", "queue", "status", "meta", "version", "generation", "due", "token", "carrier", "entry", "retention",
	"missing", "lost", "crashes", "strikes", "ignored", "unread", "admission", "seq",
}

// Load returns a job, or jobs.ErrUnknown.
func (s *Store) Load(ctx context.Context, id string) (*Job, error) { return s.load(ctx, id, 0, "all") }

// Peek is Load without the input, and with only the named records. Of a finished job, it may have only the heading.
func (s *Store) Peek(ctx context.Context, id string, records ...string) (*Job, error) {
	return s.peek(ctx, id, nil, records)
}

// PeekInput is Peek with the input.
func (s *Store) PeekInput(ctx context.Context, id string) (*Job, error) {
	return s.peek(ctx, id, []any{"input"}, nil)
}

func (s *Store) peek(ctx context.Context, id string, fields []any, records []string) (*Job, error) {
	args := append([]any{"named"}, fields...)
	for _, field := range jobFields {
		args = append(args, field)
	}
	for _, key := range records {
		args = append(args, recordPrefix+key)
	}
	return s.load(ctx, id, headingBytes, args...)
}

// Brief is Peek with the job's failure, labels and open questions. With waits, it has what a job at rest waits for too.
func (s *Store) Brief(ctx context.Context, id string, waits bool) (*Job, error) {
	always := []string{record.KeyFailure, record.KeyLabels, record.KeyAsked, record.KeyEnding, record.KeyUndoing}
	j, err := s.Peek(ctx, id, always...)
	// The list of questions is read again with them, since a worker may have opened another meanwhile.
	for read := []string(nil); err == nil && j.Final == nil; {
		open, listed := j.Records.OpenQuestions(j.Format)
		switch resting := j.Status == jobs.Paused || j.Status == jobs.Waiting; {
		case j.Status == jobs.Dead && j.Records[record.KeyFailure] == nil: // only the whole shows its damage
			return s.Load(ctx, id)
		case resting && waits, !listed && (j.Status == jobs.Paused || j.Records[record.KeyAsked] != nil):
			return s.load(ctx, id, headingBytes, partFor(j))
		case slices.Equal(open, read):
			return j, nil
		}
		read = open
		j, err = s.Peek(ctx, id, slices.Concat(always, open)...)
	}
	return j, err
}

// AtRest returns what an answer is checked against: all but the input, the state and the past, if the job has listed that.
func (s *Store) AtRest(ctx context.Context, id string) (*Job, error) {
	j, err := s.load(ctx, id, headingBytes, "waits")
	if err == nil && j.Leased {
		return s.Load(ctx, id)
	}
	return j, err
}

// partFor knows that the list of what a job needs is as old as its last run.
func partFor(j *Job) string {
	if j.Leased {
		return "all"
	}
	return "waits"
}

// Read returns the job as a claim does that finds it small.
func (l *Lease) Read(ctx context.Context) (*Job, error) {
	j, err := l.store.load(ctx, l.id, headingBytes, "needed")
	if err == nil && j.Final != nil {
		return nil, ErrLost
	} else if err == nil {
		l.adopt(j)
	}
	return j, err
}

// load reads so many bytes of a final record, or all for 0, and more if its heading is longer.
func (s *Store) load(ctx context.Context, id string, finalBytes int, part ...any) (*Job, error) {
	result, err := s.run(ctx, loadScript, s.keys(id), append([]any{finalBytes}, part...)...)
	if err != nil {
		return nil, err
	}
	if final, ok := result.Val().(string); ok {
		if finalBytes == 0 || len(final) < finalBytes {
			return parseFinal(id, final)
		} else if heading, found := headingOf(final); found {
			return parseHeading(id, heading)
		}
		return s.load(ctx, id, 8*finalBytes, part...)
	}
	pairs, _ := result.Val().([]any)
	if len(pairs) == 0 {
		return nil, fmt.Errorf("job %q is %w", id, jobs.ErrUnknown)
	}
	return parseJob(id, pairs)
}

// Output returns up to a number of bytes of a finished job's output, from an offset, and the size of the whole.
// It fails with ErrChanged if the job has been erased or has expired since j was read.
// Where it must read the whole record, it leaves that in j for the next call.
func (s *Store) Output(ctx context.Context, j *Job, from, most int) (part []byte, size int, err error) {
	if j.heading != "" && j.outputSize == 0 { // release 1 did not put it last
		whole, err := s.Load(ctx, j.ID)
		if err != nil || whole.Final == nil {
			return nil, 0, orChanged(err)
		}
		*j = *whole
	}
	if j.heading == "" {
		rest := j.Final.Output[min(from, len(j.Final.Output)):]
		return rest[:min(most, len(rest))], len(j.Final.Output), nil
	} else if size = max(j.outputSize, 0); from >= size || most == 0 {
		return nil, size, nil
	}
	first := from - size - len("}")
	result, err := s.run(ctx, outputScript, s.keys(j.ID)[1:], len(j.heading)-1, first, first+min(most, size-from)-1)
	if err != nil {
		return nil, 0, err
	}
	parts, err := result.StringSlice()
	if err != nil || parts[0] != j.heading {
		return nil, 0, orChanged(err)
	}
	return []byte(parts[1]), size, nil
}

func orChanged(err error) error {
	if err == nil {
		return ErrChanged
	}
	return err
}
