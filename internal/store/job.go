package store

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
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
	// Undid says that a finished job ended after its undos.
	Undid bool
	// heading is the stored text of Final, if no more than that was read. See Store.Output.
	heading    string
	outputSize int

	Meta
	Version    int
	Generation int // rises with each change by an operator
	Input      []byte
	Records    record.Records
	// Partial says that a claim has left the job's past out of Records. Unread is the bytes of the effects in that.
	Partial bool
	Unread  int
	// Due is the end of the lease, of the wait or of the pause, or the time of death.
	Due    time.Time
	Leased bool
	// AckSubject is the ack subject of the message that stands for the job, if one does.
	AckSubject string
	// Admission is set for a job that has a ticket in place of a message.
	Admission *graph.Admission
	stamp     string
	// Sequence is that of the job's message. An admitted job keeps it until its first turn.
	Sequence uint64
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
	Enqueued  time.Time     `json:"enqueued"`
	NotBefore time.Time     `json:"not_before,omitzero"`
	Deadline  time.Time     `json:"deadline,omitzero"`
	Trace     string        `json:"trace,omitempty"`
	Parent    string        `json:"parent,omitempty"`
	Priority  wire.Priority `json:"priority,omitempty"`
	wire.Firing
	// Subgraphs has the versions of the graphs that it calls by name, as its first worker had them.
	Subgraphs map[string]int `json:"subgraphs,omitempty"`
	// Secret has its graph's secret fields then, so that its input is hidden before it has run.
	Secret []string `json:"secret,omitempty"`
	// Labels are the producer's, and those that the graph found in the input.
	Labels map[string]string `json:"labels,omitempty"`
	// Digest is that of a large input, which spares producers the reading of it.
	Digest string `json:"digest,omitempty"`
	// Kept is the retention that its graph set then, for a worker that closes it without having the graph.
	Kept time.Duration `json:"kept,omitempty"`
}

func (m *Meta) appendTo(buffer []byte) []byte {
	object := jsonx.Begin(buffer).Time("enqueued", m.Enqueued)
	if len(m.Subgraphs) > 0 {
		object = object.Raw("subgraphs", jsonx.Must(m.Subgraphs))
	}
	if len(m.Secret) > 0 {
		object = object.Raw("secret", jsonx.Must(m.Secret))
	}
	if len(m.Labels) > 0 {
		object = object.Raw("labels", jsonx.Must(m.Labels))
	}
	return object.Text("digest", m.Digest).Int("kept", int64(m.Kept)).Time("not_before", m.NotBefore).Time("deadline", m.Deadline).
		Text("trace", m.Trace).Text("parent", m.Parent).Text("priority", string(m.Priority)).Text("schedule", m.Schedule).Time("scheduled_at", m.ScheduledAt).End()
}

// parseJob marks a job whose own fields are unreadable as damaged, which dead-letters it.
func parseJob(id string, pairs []any) (*Job, error) {
	j := &Job{ID: id, Records: make(record.Records, len(pairs)/2)}
	var damaged, whole bool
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
		case "admission":
			damaged = j.readAdmission(value) != nil || damaged
		case "seq":
			j.Sequence, _ = strconv.ParseUint(value, 10, 64) // a claim compares it as text
		case "entry":
			j.Entry = uint64(number(value))
		case "retention":
			j.Retention = time.Duration(number(value)) * time.Millisecond
		case "unread":
			j.Partial, j.Unread = true, int(number(value))
		case "needs":
			whole = true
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
	if whole {
		j.Partial, j.Unread = false, 0
	}
	if damaged {
		j.Records.MarkDamaged()
	}
	return j, nil
}
