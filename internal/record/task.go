package record

import (
	"hash/crc32"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Task is kept for a task that waits, has failed, or has finished beside others.
type Task struct {
	Done      bool          `json:"done,omitempty"`
	Writes    []graph.Write `json:"writes,omitempty"`
	Choice    *Choice       `json:"choice,omitempty"`
	Tolerated bool          `json:"tolerated,omitempty"`
	Item      uint32        `json:"item,omitempty"` // the Checksum of the item that was done
	// ResultsDropped says that its effects no longer have their results, so that it cannot run again.
	ResultsDropped bool `json:"results_dropped,omitempty"`

	// Round says whose attempts these are. A replay, or a retry of the node that called
	// this subgraph, begins another round. A record of an earlier round is read as
	// having no attempts, so renewing them takes no write.
	Round       string    `json:"round"`
	Attempts    int       `json:"attempts,omitempty"`
	FirstFailed time.Time `json:"first_failed,omitzero"`
	NotBefore   time.Time `json:"not_before,omitzero"`
	Failed      *Failure  `json:"failed,omitempty"`
	Wait        *Wait     `json:"wait,omitempty"`
	Rest        *Rest     `json:"rest,omitempty"`
	// Deferred is a failure that counts only if its effect turns out not to have happened.
	Deferred *failure.Summary `json:"deferred,omitempty"`
	Deadline time.Time        `json:"deadline,omitzero"` // of a subgraph's try

	// Returned names the effects whose errors the last failed try gave as its own error.
	Returned []string  `json:"returned,omitempty"`
	Wake     time.Time `json:"wake,omitzero"`      // the end of a sleep
	Restarts int       `json:"restarts,omitempty"` // retries so far, in all rounds
	// Beside has the tasks that get a try before this one's failure counts. Only a test, whose tasks take turns, sets it.
	Beside []string `json:"beside,omitempty"`
}

// Task returns the task at path as it stands in a round, and whether it has a record.
func (r Records) Task(path, round string) (t Task, stored bool, err error) {
	if r[prefixTask+path] == nil {
		return Task{Round: round}, false, nil
	}
	var old Task
	if _, err = r.read(prefixTask+path, &old); !old.Done && old.Round != round {
		return Task{Round: round, Wake: old.Wake, Restarts: old.Restarts, Returned: old.Returned}, true, err
	}
	return old, true, err
}

// Batch returns the change that stores the task at path.
func (t Task) Batch(path string) Batch {
	b := Batch{Put: []Record{{prefixTask + path, jsonx.Must(t)}}}
	if t.Wait != nil && t.Wait.Dependency != "" {
		b.put(KeyHeldBack, flag)
	}
	return b
}

// Handled reports whether the task failed, and a handler would take the failure.
func (t Task) Handled() bool { return t.Choice != nil && t.Choice.Error != nil }

// Checksum stands for a fan-out's item in its task's record. It is all that ties the two in a job that has no Items yet.
func Checksum(item []byte) uint32 { return crc32.ChecksumIEEE(item) }

// Budget is what the job's frames share.
type Budget struct {
	Replays int       `json:"replays,omitempty"`
	Renewed time.Time `json:"renewed,omitzero"` // the last replay
	Edits   int       `json:"edits,omitempty"`
	Retries int       `json:"retries,omitempty"`
	Probes  int       `json:"probes,omitempty"` // those of the retries that were a breaker's failed probes
	Items   int       `json:"items,omitempty"`  // in fan-outs that have merged
}

// Changes counts the times that an operator has replayed or edited the job.
func (b Budget) Changes() int { return b.Replays + b.Edits }

// Budget returns the job's budget.
func (r Records) Budget() (b Budget, err error) {
	_, err = r.read(keyBudget, &b)
	return b, err
}

// Record returns the budget as it is stored.
func (b Budget) Record() Record { return Record{keyBudget, jsonx.Must(b)} }
