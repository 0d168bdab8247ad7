package checkpoints

import (
	"context"
	"iter"
	"time"

	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
)

// Query chooses the jobs that match every field that is set.
type Query struct {
	Status       jobs.Status
	Graph, Queue string
	Labels       map[string]string
	Search       string    // a part of the id, in any case
	Since, Until time.Time // when the job was enqueued
	Asking       bool      // it has an open question, even if its other branches still run
	// Unfetched adds the jobs that no worker has fetched yet, as `cairn job list` does. They are read from NATS one by one, so only
	// each queue's newest 5,000 are searched, unless Status is [jobs.Queued]. They have only the labels that their producers gave.
	Unfetched bool
	// After continues an earlier search. Set it to the Cursor of that search's last job.
	After string
}

// Found is a job that a search has found.
type Found struct {
	jobs.Record
	Cursor string `json:"cursor"`
}

// Search yields the jobs that match, the latest to be enqueued first. It is no snapshot: a job whose status changes
// meanwhile may be missed by a search for a status. Unless the query names a queue or a label, it reads the
// queues that have a consumer, a message or a live worker.
//
// The records have a job's names, labels, status, times, failure, open questions and first waits; [Client.Get]
// has the rest. An error comes last, and is [jobs.ErrInvalid] for a bad query.
func (c *Client) Search(ctx context.Context, q Query) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		for found, err := range c.operator.Find(ctx, operator.Query(q)) {

			if !yield(Found{found.Record, found.Cursor}, err) {
				return
			}
		}
	}
}
