package operator

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

type refusal string

func (r refusal) Error() string      { return string(r) }
func (refusal) Is(target error) bool { return target == jobs.ErrRefused }

// Refuse returns an error that is jobs.ErrRefused, with a message of its own.
func Refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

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

// Invalid returns an error that is jobs.ErrInvalid, with a message of its own.
func Invalid(format string, args ...any) error { return badArgument(fmt.Sprintf(format, args...)) }

type badArgument string

func (b badArgument) Error() string      { return string(b) }
func (badArgument) Is(target error) bool { return target == jobs.ErrInvalid }

// CheckEdit refuses an edit that no graph could make safe. A worker checks the rest.
func CheckEdit(j *store.Job, c record.Command) error {
	if len(c.Fields()) == 0 {
		return nil
	}
	if hidden := jsonx.Must(redact.Hidden); (bytes.Contains(c.Set, hidden) || bytes.Contains(c.Merge, hidden)) && j.Mask() != nil {
		return Refuse("job %q: the edit has %s, which would replace a secret; give the real value, or merge only what changes", j.ID, hidden)
	}
	if open := j.Records.Unsettled(); open != nil && !c.Fresh {
		return Refuse("job %q: %s", j.ID, open.EditRefusal())
	}
	return nil
}
