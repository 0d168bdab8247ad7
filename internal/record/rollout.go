package record

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// A rollout's records are its Rollout, and for each part of its jobs their Targets and their Marks.
const (
	KeyRollout = "rollout"
	// PartSize is the jobs in a part. A change to one job stores the marks of its part.
	PartSize = 500
)

// Rollout is a replay of some jobs, and how far it has come.
type Rollout struct {
	Format Format `json:"format"`
	ID     string `json:"id"`
	By     string `json:"by,omitempty"`
	// Select is the selection, with only the first of its ids, and without the values of its labels, which an erasure would miss.
	// The jobs are fixed when the rollout starts.
	Select json.RawMessage `json:"select"`

	// Set and Merge are dropped once no job is left to take them. Edits names their fields.
	Set       json.RawMessage `json:"set,omitempty"`
	Merge     json.RawMessage `json:"merge,omitempty"`
	Edits     []string        `json:"edits,omitempty"`
	Fresh     bool            `json:"fresh,omitempty"`
	Canary    int             `json:"canary,omitempty"`
	Rate      float64         `json:"rate,omitempty"`
	HaltAfter int             `json:"halt_after,omitempty"`
	AtOnce    bool            `json:"at_once,omitempty"`

	StartedAt time.Time `json:"started_at"`
	ChangedAt time.Time `json:"changed_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Keep is the longest retention of the jobs that it has replayed, and so its own.
	Keep time.Duration `json:"keep,omitempty"`

	Jobs   int          `json:"jobs"`
	Counts map[Mark]int `json:"counts"`
	// Proven says that the canaries that were asked for have ended or paused.
	Proven    bool   `json:"proven,omitempty"`
	Halt      string `json:"halt,omitempty"` // why
	StoppedBy string `json:"stopped_by,omitempty"`
	Trouble   string `json:"trouble,omitempty"` // the error of its last round

	// These have the first few jobs of their kind.
	Refusals []RefusedJob `json:"refusals,omitempty"`
	Deaths   []string     `json:"deaths,omitempty"`
	Awaited  []string     `json:"awaited,omitempty"`
}

// RefusedJob is why a job was left as it is.
type RefusedJob struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// Target is a job of a rollout, and the death that it is to be replayed from.
type Target struct {
	ID         string `json:"id"`
	Sequence   uint64 `json:"seq,omitempty"`
	Generation int    `json:"gen,omitempty"`
	Undoing    bool   `json:"undoing,omitempty"` // see DeadLetter
}

// Mark is what has become of a target.
type Mark byte

// The marks.
const (
	Untouched Mark = '.'
	Handing   Mark = 'h' // stored before the job is replayed, so that whoever takes the rollout over looks
	Retracing Mark = 'r' // replayed, and not yet past the place where it died
	Passed    Mark = 'p' // past that place, and not yet at its end
	Succeeded Mark = 's'
	Undone    Mark = 'u' // it died while it was being undone, and now is
	DiedAgain Mark = 'd'
	Ended     Mark = 'e' // cancelled, or finished and expired unseen
	Already   Mark = 'a' // somebody else had moved it on
	Refused   Mark = 'x'
)

// Record returns the rollout as it is stored.
func (r *Rollout) Record() Record { return Record{KeyRollout, jsonx.Must(r)} }

// Rollout returns the one that the records are of, or nil.
func (r Records) Rollout() (*Rollout, error) {
	var rollout Rollout
	if found, err := r.read(KeyRollout, &rollout); !found || err != nil {
		return nil, err
	} else if rollout.Format.Newer() {
		return nil, fmt.Errorf("rollout %s is in format %d, and this program reads %d; upgrade it", rollout.ID, rollout.Format, Newest)
	}
	return &rollout, nil
}

// PartKeys returns the keys of a part's targets and marks.
func PartKeys(part int) (targets, marks string) {
	return "targets:" + strconv.Itoa(part), "marks:" + strconv.Itoa(part)
}

// TargetsRecord returns the record of a part's targets.
func TargetsRecord(part int, targets []Target) Record {
	key, _ := PartKeys(part)
	return Record{key, jsonx.Must(targets)}
}

// MarksRecord returns the record of a part's marks, which is one letter for each.
func MarksRecord(part int, marks []Mark) Record {
	_, key := PartKeys(part)
	return Record{key, []byte(string(marks))}
}

// Part returns the targets and the marks of one part.
func (r Records) Part(part int) (targets []Target, marks []Mark, err error) {
	targetsKey, marksKey := PartKeys(part)
	found, err := r.read(targetsKey, &targets)
	if marks = []Mark(string(r[marksKey])); err == nil && (!found || len(marks) != len(targets)) {
		err = damaged("part %d of the rollout is incomplete", part)
	}
	return targets, marks, err
}
