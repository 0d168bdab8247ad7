package engine

import (
	"strconv"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
)

// Unless Limits.Retries is set, a job may retry this often, and more for each item of a fan-out.
const (
	defaultRetries = 1000
	retriesPerItem = 10
)

// retryLimit is the job's budget of retries, and whether it is spent.
func (l *loop) retryLimit() (limit int, spent bool) {
	if limit = l.Limits.Retries; limit == 0 {
		limit = defaultRetries + retriesPerItem*(l.budget.Items+l.openItems)
	}
	return limit, l.budget.Retries >= limit
}

// countRetry spends one retry. The commit that schedules the retry stores the count.
func (l *loop) countRetry() {
	l.budget.Retries++
	l.budgetChanged = true
}

func outOfRetries(limit int, cause error) error {
	return &failure.Error{Class: failure.Expired, Message: "the job's budget of " + strconv.Itoa(limit) + " retries is spent", Err: cause}
}

// deadlineOf is the earlier of the job's own deadline and the end of the graph's
// time limit, or zero. renewed is the time of the last replay, which grants both again.
func deadlineOf(job Job, limit time.Duration, renewed time.Time) time.Time {
	from, deadline := job.Started, job.Deadline
	if !renewed.IsZero() {
		// A deadline that had passed before the job could start grants no time to renew.
		from, deadline = renewed, time.Time{}
		if granted := job.Deadline.Sub(job.Started); granted > 0 {
			deadline = renewed.Add(granted)
		}
	}
	if limit > 0 {
		deadline = clock.Earlier(deadline, from.Add(limit))
	}
	return deadline
}

func (l *loop) overdue() bool { return !l.deadline.IsZero() && !l.Clock.Now().Before(l.deadline) }
