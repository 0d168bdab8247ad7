package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// ErrNewer means that a later release stored the job.
var ErrNewer = errors.New("the job is stored in a newer format; upgrade this program")

// Job is a job as Redis holds it.
type Job struct {
	ID, Graph, Queue string
	Status           jobs.Status
	Format           record.Format
	// Final is the record of a finished job, which has of the fields below only Enqueued.
	Final *jobs.Record
	// nodesLost says that the record is release 1's, and that its history no longer has every node.
	nodesLost bool

	Meta
	Version    int
	Generation int // rises with each change by an operator
	Input      []byte
	Records    record.Records
	// Due is the end of the lease, of the wait or of the pause, or the time of death.
	Due    time.Time
	Leased bool
	// AckSubject is the ack subject of the message that stands for the job, if one does.
	AckSubject string
	// Entry is the sequence of its last dead letter, which may be gone.
	Entry uint64
	// Retention is that of the worker that dead-lettered it.
	Retention time.Duration

	TakenOver bool // the last lease ran out with no word from its worker
	// Crashes counts such leases since the job last made progress. CrashesAlone counts those it held alone.
	Crashes, CrashesAlone int
	// MissingSince is when workers began to put the job back for want of its graph.
	MissingSince time.Time

	ignored []events.Event // see NoteIgnored
}

// Meta is what the job's first message said, beside the input.
type Meta struct {
	Enqueued  time.Time `json:"enqueued"`
	NotBefore time.Time `json:"not_before,omitzero"`
	Deadline  time.Time `json:"deadline,omitzero"`
	Trace     string    `json:"trace,omitempty"`
	// Subgraphs has the versions of the graphs that it calls by name, as its first worker had them.
	Subgraphs map[string]int `json:"subgraphs,omitempty"`
	// Secret has its graph's secret fields then, so that its input is hidden before it has run.
	Secret []string `json:"secret,omitempty"`
	// Labels are the producer's, and those that the graph found in the input.
	Labels map[string]string `json:"labels,omitempty"`
	// Kept is the retention that its graph set then, for a worker that closes it without having the graph.
	Kept time.Duration `json:"kept,omitempty"`
}

func (m Meta) encode() []byte {
	object := jsonx.Begin(make([]byte, 0, 64)).Time("enqueued", m.Enqueued)
	if len(m.Subgraphs) > 0 {
		object = object.Raw("subgraphs", jsonx.Must(m.Subgraphs))
	}
	if len(m.Secret) > 0 {
		object = object.Raw("secret", jsonx.Must(m.Secret))
	}
	if len(m.Labels) > 0 {
		object = object.Raw("labels", jsonx.Must(m.Labels))
	}
	return object.Int("kept", int64(m.Kept)).Time("not_before", m.NotBefore).Time("deadline", m.Deadline).Text("trace", m.Trace).End()
}

// Final is the stored form of a finished job. History is kept as text, since
// few readers want it.
type Final struct {
	jobs.Record
	Format  record.Format // the job's; the newest if zero
	History json.RawMessage
	// Enqueued is exact to the microsecond, since the job's labels are indexed under it.
	Enqueued time.Time
	// BusinessKeys has how long the record of each that the job used is kept, by its id.
	BusinessKeys map[string]time.Duration
}

// appendTo encodes what a finished job keeps. Its id is in the key.
func (f *Final) appendTo(buffer []byte) []byte {
	m := jsonx.Begin(buffer).Int("format", int64(cmp.Or(f.Format, record.Newest))).Text("graph", f.Graph).Int("version", int64(f.Version)).
		Text("queue", f.Queue).Text("status", string(f.Status)).Text("input_digest", f.InputDigest).
		Time("enqueued_at", cmp.Or(f.Enqueued, f.EnqueuedAt).Truncate(time.Microsecond)).Time("ended_at", f.EndedAt).Time("erased_at", f.ErasedAt)
	if len(f.Labels) > 0 {
		m = m.Raw("labels", jsonx.Must(f.Labels))
	}
	if len(f.Steps) > 0 {
		m = m.Raw("steps", jsonx.Must(f.Steps)).Flag("steps_cut", f.StepsCut)
	}
	m = m.Raw("nodes", storedNodes(f.Nodes)).Raw("input", f.Input).Text("input_start", f.InputStart).Int("input_size", int64(f.InputSize))
	if f.Failure != nil {
		m = m.Raw("failure", jsonx.Must(f.Failure))
	}
	if len(f.Effects) > 0 {
		m = m.Raw("effects", jsonx.Must(f.Effects))
	}
	return m.Raw("output", f.Output).Raw("history", f.History).Flag("history_cut", f.HistoryCut).End()
}

// Stored returns the job as Load gives it once the record is stored.
func (f Final) Stored(id string) (*Job, error) {
	return parseFinal(id, string(f.appendTo([]byte("token "))))
}

// Load returns a job, or jobs.ErrUnknown.
func (s *Store) Load(ctx context.Context, id string) (*Job, error) { return s.load(ctx, id) }

// Peek is Load without the input, and with only the named records.
func (s *Store) Peek(ctx context.Context, id string, records ...string) (*Job, error) {
	fields := []any{"format", "graph", "queue", "status", "meta", "version", "generation", "due", "token", "carrier", "entry", "retention", "missing"}
	for _, key := range records {
		fields = append(fields, recordPrefix+key)
	}
	return s.load(ctx, id, fields...)
}

// PeekInput is Load with the input alone.
func (s *Store) PeekInput(ctx context.Context, id string) (*Job, error) {
	return s.load(ctx, id, "format", "input")
}

func (s *Store) load(ctx context.Context, id string, fields ...any) (*Job, error) {
	result, err := s.run(ctx, loadScript, s.keys(id), fields...)
	if err != nil {
		return nil, err
	}
	if final, ok := result.Val().(string); ok {
		return parseFinal(id, final)
	}
	pairs, _ := result.Val().([]any)
	if len(pairs) == 0 {
		return nil, fmt.Errorf("job %q is %w", id, jobs.ErrUnknown)
	}
	return parseJob(id, pairs)
}

// parseFinal reads a finished job: the token of the lease that finished it, then its record.
func parseFinal(id, encoded string) (*Job, error) {
	var head struct {
		Format  record.Format  `json:"format"`
		Ignored []events.Event `json:"ignored"`
		jobs.Record
	}
	_, text, _ := strings.Cut(encoded, " ")
	err := json.Unmarshal([]byte(text), &head)
	if head.Format.Newer() {
		return nil, ErrNewer
	}
	if err != nil {
		return nil, fmt.Errorf("the record of job %q is damaged: %w", id, err)
	}
	head.ID, head.Effects, head.History = id, withDerived(head.Effects), withIgnored(head.History, head.Ignored)
	j := &Job{ID: id, Graph: head.Graph, Queue: head.Queue, Status: head.Status, Format: head.Format, Final: &head.Record}
	j.Enqueued, j.Version, head.EnqueuedAt = head.EnqueuedAt, head.Version, head.EnqueuedAt.Truncate(time.Millisecond)
	j.restoreNodes()
	return j, nil
}

// parseJob marks a job whose own fields are unreadable as damaged, which dead-letters it.
func parseJob(id string, pairs []any) (*Job, error) {
	j := &Job{ID: id, Records: make(record.Records, len(pairs)/2)}
	var damaged bool
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		damaged = damaged || err != nil
		return n
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		field, _ := pairs[i].(string)
		value, _ := pairs[i+1].(string)
		switch field {
		case "format":
			if j.Format = record.Format(number(value)); j.Format.Newer() {
				return nil, ErrNewer
			}
		case "graph":
			j.Graph = value
		case "queue":
			j.Queue = value
		case "status":
			j.Status = jobs.Status(value)
		case "meta":
			damaged = json.Unmarshal([]byte(value), &j.Meta) != nil || damaged
		case "version":
			j.Version = int(number(value))
		case "generation":
			j.Generation = int(number(value))
		case "input":
			j.Input = []byte(value)
		case "due":
			j.Due = fromMillis(number(value))
		case "token":
			j.Leased = value != ""
		case "carrier":
			j.AckSubject = value
		case "entry":
			j.Entry = uint64(number(value))
		case "retention":
			j.Retention = time.Duration(number(value)) * time.Millisecond
		case "lost":
			j.TakenOver = true
		case "crashes":
			j.Crashes = int(number(value))
		case "strikes":
			j.CrashesAlone = int(number(value))
		case "ignored":
			_ = json.Unmarshal([]byte("["+value+"]"), &j.ignored) // a note is not worth a dead letter
		case "missing":
			j.MissingSince = fromMillis(number(value))
		default:
			if key, ok := strings.CutPrefix(field, recordPrefix); ok {
				j.Records[key] = []byte(value)
			}
		}
	}
	if damaged {
		j.Records.MarkDamaged()
	}
	return j, nil
}
