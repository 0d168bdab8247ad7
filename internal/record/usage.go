package record

import (
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// A provider names the model of each reply as it likes, so the names that a job keeps are bounded.
const (
	mostModels  = 32
	modelBytes  = 200
	otherModels = "(other)"
)

// Usage returns what the job's calls to models were billed for, by model, or nil if it has made none.
func (r Records) Usage() map[string]progress.Usage {
	if r[keyUsage] == nil {
		return nil
	}
	var usage map[string]progress.Usage
	_, _ = r.read(keyUsage, &usage) // no step depends on it, so damage must not stop the job
	return usage
}

// KeepUsage returns the change that stores the job's usage as these records have it.
func (r Records) KeepUsage() (b Batch) {
	if r[keyUsage] != nil {
		b.put(keyUsage, r[keyUsage])
	}
	return b
}

// Billed returns the record of the job's usage with more calls in it.
func (r Records) Billed(bills []graph.Bill) Record {
	usage := r.Usage()
	if usage == nil {
		usage = map[string]progress.Usage{}
	}
	for _, b := range bills {
		model := Cut(b.Model, modelBytes)
		if _, known := usage[model]; !known && len(usage) >= mostModels {
			model = otherModels
		}
		u := usage[model]
		if u.Calls, u.Tokens = u.Calls+1, u.Plus(b.Tokens); !b.Reported {
			u.Unreported++
		}
		usage[model] = u
	}
	return Record{keyUsage, jsonx.Must(usage)}
}

// spending is the stored form of a task's graph.Spending, with the count of replays at which it was written.
type spending struct {
	graph.Spending
	Replays int `json:"replays,omitempty"`
}

// Spending returns what the task at path and its subgraph have spent, with more calls added. replays is the job's count of them.
func (r Records) Spending(path string, replays int, bills []graph.Bill) (graph.Spending, Record) {
	var s spending
	_, _ = r.read(prefixSpending+path, &s) // as in Usage
	if s.Replays != replays {
		s.Replays, s.SinceReplay = replays, 0
	}
	for _, b := range bills {
		s.Tokens, s.SinceReplay = s.Tokens.Plus(b.Tokens), s.SinceReplay+b.Tokens.Total
	}
	return s.Spending, Record{prefixSpending + path, jsonx.Must(s)}
}
