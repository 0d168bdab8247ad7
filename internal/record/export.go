package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
)

// Export is what a line of `cairn dlq export` must hold to run its job elsewhere.
type Export struct {
	Format     Format                     `json:"format"` // 1 if left out
	Namespace  string                     `json:"namespace"`
	ID         string                     `json:"id"`
	Graph      string                     `json:"graph"`
	Queue      string                     `json:"queue"`
	Labels     map[string]string          `json:"labels"`
	Input      json.RawMessage            `json:"input"`
	Checkpoint map[string]json.RawMessage `json:"checkpoint"`
	Gaps       []Gap                      `json:"hidden"`
	// ScheduledAt is set for a schedule's run.
	ScheduledAt time.Time `json:"scheduled_at"`
}

// ParseExport reads one exported job.
func ParseExport(line []byte) (Export, error) {
	var e Export
	if len(bytes.TrimSpace(line)) == 0 {
		return e, errors.New("the export is empty: its selection matched no dead letter")
	}
	object, err := jsonx.Object(line) // records must be compact, even if someone has indented them
	if err == nil {
		err = json.Unmarshal(object, &e)
	}
	if err == nil && (e.Namespace == "" || e.ID == "" || e.Graph == "" || e.Input == nil) {
		err = errors.New(`it lacks "namespace", "id", "graph" or "input"`)
	}
	if err != nil {
		return Export{}, fmt.Errorf("this is not one line of `cairn dlq export`: %w", err)
	}
	if e.Format = cmp.Or(e.Format, 1); e.Format.Newer() {
		return Export{}, fmt.Errorf("the job is in format %d, and this program reads %d; upgrade it", e.Format, Newest)
	}
	return e, nil
}

// Version is the version of the graph that the job ran, or 0 if it stored none.
func (e Export) Version() int {
	var c Cursor
	_ = json.Unmarshal(e.Checkpoint[prefixCursor], &c) // the run reports any damage
	return c.Version
}

// Resolved returns the export after an operator's word on an effect, which name picks as it does for [Records.ToResolve].
func (e Export) Resolved(name string, happened bool, result json.RawMessage, now time.Time) (Export, error) {
	records := e.records()
	effect, err := records.ToResolve(name, true)
	if err != nil {
		return e, fmt.Errorf("job %q %w", e.ID, err)
	}
	records.Apply(records.Resolve(effect, happened, result, "", now).Batch)
	e.Checkpoint = make(map[string]json.RawMessage, len(records))
	for key, value := range records {
		e.Checkpoint[key] = value
	}
	return e, nil
}

func (e Export) records() Records {
	records := make(Records, len(e.Checkpoint))
	for key, value := range e.Checkpoint {
		records[key] = value
	}
	return records
}

// Replay returns the job's records with a command to replay it, and the records of its business
// keys by id. The job's own copies stand in for those, since they are all that the export holds.
func (e Export) Replay(now time.Time) (records Records, shared map[string][]byte) {
	records, shared = e.records(), map[string][]byte{}
	replay := Command{N: 1, At: now, Replay: true}
	if commands, _ := records.Commands(); len(commands) > 0 { // the run reports any damage
		replay.N = commands[len(commands)-1].N + 1
	}
	records.Apply(replay.Batch())
	effects, _ := records.Effects()
	for _, effect := range effects {
		if effect.Shared != "" {
			shared[effect.Shared] = effect.SharedValue()
		}
	}
	return records, shared
}

// Exported returns the records as the Checkpoint of an export, without what m hides.
// One that is not JSON becomes a string, and so stays damaged.
func (r Records) Exported(m *redact.Mask) map[string]json.RawMessage {
	checkpoint := make(map[string]json.RawMessage, len(r))
	for key, value := range r {
		switch {
		case strings.HasPrefix(key, prefixSecret):
			continue
		case m != nil:
			value = r.hidden(key, m)
		case !json.Valid(value):
			value = jsonx.Must(string(value))
		}
		checkpoint[key] = value
	}
	return checkpoint
}
