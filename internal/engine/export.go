package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// Export is what a line of `cairn dlq export` must hold to run its job elsewhere.
type Export struct {
	Namespace  string                     `json:"namespace"`
	ID         string                     `json:"id"`
	Graph      string                     `json:"graph"`
	Input      json.RawMessage            `json:"input"`
	Checkpoint map[string]json.RawMessage `json:"checkpoint"`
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
	return e, nil
}

// Version is the version of the graph that the job ran, or 0 if it stored none.
func (e Export) Version() int {
	var c cursor
	_ = json.Unmarshal(e.Checkpoint[prefixCursor], &c) // the run reports any damage
	return c.Version
}

// Load returns the job and a store that holds its records and an order to
// replay it. Its effects keep their keys, and those on record are not called.
func (e Export) Load(now time.Time) (Job, *Memory) {
	records := Records{}
	for key, value := range e.Checkpoint {
		records[key] = value
	}
	replay := Order{N: 1, At: now, Replay: true}
	if orders, _ := records.orders(); len(orders) > 0 { // the run reports any damage
		replay.N = orders[len(orders)-1].N + 1
	}
	records.Apply(replay.Batch())
	// A business key's shared record decides, and the job's own copy is all that is known of it here.
	shared := map[string][]byte{}
	entries, _ := records.Effects()
	for _, entry := range entries {
		if entry.Shared != "" {
			shared[entry.Shared] = entry.Record().Value
		}
	}
	return Job{Namespace: e.Namespace, ID: e.ID, Input: e.Input, Started: now}, &Memory{records: records, shared: shared}
}
