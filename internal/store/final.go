package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

// Final is the stored form of a finished job. History is kept as text, since
// few readers want it.
type Final struct {
	jobs.Record
	Format  record.Format // the job's; the newest if zero
	History json.RawMessage
	// Enqueued is exact to the microsecond, since the job's labels are indexed under it.
	Enqueued time.Time
	Undid    bool // see Job
	// BusinessKeys has how long the record of each that the job used is kept, by its id.
	BusinessKeys map[string]time.Duration
}

// appendTo encodes what a finished job keeps. Its id is in the key.
func (f *Final) appendTo(buffer []byte) []byte {
	m := jsonx.Begin(buffer).Int("format", int64(cmp.Or(f.Format, record.Newest))).Text("graph", f.Graph).Int("version", int64(f.Version)).
		Text("queue", f.Queue).Text("status", string(f.Status)).Text("input_digest", f.InputDigest).
		Time("enqueued_at", cmp.Or(f.Enqueued, f.EnqueuedAt).Truncate(time.Microsecond)).Time("ended_at", f.EndedAt).Time("erased_at", f.ErasedAt).
		Text("parent", f.Parent).Flag("undid", f.Undid).Text("priority", string(f.Priority)).Text("skipped_for", f.SkippedFor).
		Text("schedule", f.Schedule).Time("scheduled_at", f.ScheduledAt).Text("order_key", f.OrderKey).Text("tenant", f.Tenant)
	if len(f.Labels) > 0 {
		m = m.Raw("labels", jsonx.Must(f.Labels))
	}
	if f.Failure != nil {
		m = m.Raw("failure", jsonx.Must(f.Failure))
	}
	m = m.Int("output_bytes", int64(cmp.Or(len(f.Output), noOutput)))
	m = appendNodes(m.Key("nodes"), f.Nodes)
	m = m.Raw("input", f.Input).Text("input_start", f.InputStart).Int("input_size", int64(f.InputSize))
	if len(f.Steps) > 0 {
		m = m.Raw("steps", jsonx.Must(f.Steps)).Flag("steps_cut", f.StepsCut)
	}
	if len(f.Usage) > 0 {
		m = m.Raw("usage", jsonx.Must(f.Usage))
	}
	if len(f.Undos) > 0 {
		m = m.Raw("undos", jsonx.Must(f.Undos))
	}
	if len(f.Effects) > 0 {
		m = appendEffects(m.Key("effects"), f.Effects)
	}
	return m.Raw("history", f.History).Flag("history_cut", f.HistoryCut).Raw("output", f.Output).End()
}

// appendEffects leaves out what withDerived fills in, and what only a dead job's have.
func appendEffects(list []byte, effects []jobs.Effect) []byte {
	for i := range effects {
		e := &effects[i]
		list = jsonx.Begin(append(list, "[,"[min(i, 1)])).Text("name", e.Name).Text("node", e.Node).Text("mode", e.Mode).Text("key", e.Key).
			Text("status", string(e.Status)).Raw("result", e.Result).Time("at", e.At).Int("result_size", int64(e.ResultSize)).Flag("erased", e.Erased).
			Text("child", e.Child).End()
	}
	return append(list, ']')
}

// noOutput tells a record with none from release 1's, which gives no size.
const noOutput = -1

// Stored returns the job as Load gives it once the record is stored.
func (f Final) Stored(id string) (*Job, error) {
	return parseFinal(id, string(f.appendTo([]byte("token "))))
}

// parseFinal reads a finished job: the token of the lease that finished it, then its record.
func parseFinal(id, encoded string) (*Job, error) {
	var head struct {
		Format      record.Format  `json:"format"`
		Ignored     []events.Event `json:"ignored"`
		OutputBytes int            `json:"output_bytes"`
		Undid       bool           `json:"undid"`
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
	j := &Job{ID: id, Graph: head.Graph, Queue: head.Queue, Status: head.Status, Format: head.Format, Final: &head.Record, outputSize: head.OutputBytes}
	j.Enqueued, j.Version, head.EnqueuedAt = head.EnqueuedAt, head.Version, head.EnqueuedAt.Truncate(time.Millisecond)
	j.Undid, head.Children = head.Undid, children(head.Effects)
	j.restoreNodes()
	return j, nil
}

// A final record begins with its heading, which is all that a listing needs, and ends with its output.
// headingBytes is how much of it is read first.
const headingBytes = 2 << 10

// headingOf returns the part of a record's start that comes before its first bulky member.
func headingOf(start string) (heading string, found bool) {
	token, text, _ := strings.Cut(start, " ")
	for key := range gjson.Parse(text).ForEach {
		if slices.Contains([]string{"nodes", "effects", "output", "history"}, key.Str) {
			return start[:len(token)+len(" ")+key.Index-len(",")], true
		}
	}
	return "", false
}

func parseHeading(id, heading string) (*Job, error) {
	j, err := parseFinal(id, heading+"}")
	if err == nil {
		j.heading = heading
	}
	return j, err
}
