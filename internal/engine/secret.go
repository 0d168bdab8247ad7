package engine

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// secretFields keeps a field secret for a job that began before a deploy took it off its graph's list.
func (l *loop) secretFields(g *graph.Graph) []string {
	if g != l.graph || len(l.job.Secret) == 0 || slices.Equal(g.Secret, l.job.Secret) {
		return g.Secret
	}
	return slices.Concat(g.Secret, l.job.Secret)
}

// learnSecrets adds the values of a graph's secret fields in a JSON object to the job's mask, and has them stored.
func (l *loop) learnSecrets(g *graph.Graph, object []byte) {
	fields := l.secretFields(g)
	if len(fields) == 0 {
		return
	}
	l.mask.CompareAndSwap(nil, &redact.Mask{})
	known := redact.Known{Fields: fields}
	if json.Valid(object) {
		known.Values = redact.ValuesAt(object, fields)
	}
	if added := l.mask.Load().Add(known); len(added.Fields)+len(added.Values) > 0 {
		l.ride(record.Secret(added))
		l.hideLabels()
	}
}

// learnWritten is learnSecrets for writes, which may be all that a step changes of a large state.
// Those that shrink has made are parts of one that it has had whole.
func (l *loop) learnWritten(g *graph.Graph, writes []graph.Write) {
	fields := l.secretFields(g)
	if len(fields) == 0 {
		return
	}
	for _, w := range writes {
		reaches := func(path string) bool { return strings.HasPrefix(path+".", w.Field+".") }
		if w.Value != nil && w.At == nil && w.Op != graph.Extend && slices.ContainsFunc(fields, reaches) {
			l.learnSecrets(g, slices.Concat([]byte("{"), jsonx.Must(w.Field), []byte(":"), w.Value, []byte("}")))
		}
	}
}

// hiddenError is an error whose text has no secret. Its class and its causes are the original's.
type hiddenError struct {
	text  string
	cause error
}

func (e *hiddenError) Error() string { return e.text }
func (e *hiddenError) Unwrap() error { return e.cause }

// hide comes before an error is cut to its limit, which could leave half a secret that no mask would know.
func (r *run) hide(err error) error {
	m := r.mask.Load()
	if m == nil || err == nil || graph.IsInterrupt(err) {
		return err
	}
	if text := m.Text(err.Error()); text != err.Error() {
		return &hiddenError{text, err}
	}
	return err
}

// shownOutput is the job's output as anyone may see it. A subgraph's reaches its caller whole.
func (l *loop) shownOutput(output json.RawMessage) json.RawMessage {
	m := l.mask.Load()
	if m != nil && l.graph.Output == nil {
		output = redact.Without(output, l.secretFields(l.graph))
	}
	return m.Typed(output)
}

// perValue keeps a secret out of the name of a breaker, which operators see.
func (r *run) perValue(value string) string {
	if r.mask.Load().Text(value) == value {
		return value
	}
	return record.SecretPer(value)
}
