// Package doctor finds the settings of NATS and Redis that break Cairn's
// guarantees, and says how to mend each. It changes nothing.
package doctor

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/handover"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Danger    Severity = "danger"    // loses data, or stops work
	Warning   Severity = "warning"   // can hold work up, or leaves no margin
	Unchecked Severity = "unchecked" // the server would not say
)

// Finding is one setting that needs an operator.
type Finding struct {
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"` // "Redis at HOST:PORT", "stream NAME" or "consumer NAME"
	Setting  string   `json:"setting"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix"`
	// LosesData marks the dangers on which a worker refuses to start.
	LosesData bool `json:"loses_data"`
}

func (f Finding) String() string { return f.Subject + ": " + f.Problem + "; to mend it, " + f.Fix }

// Needs are what a worker asks of the servers.
type Needs struct {
	// Queues are the consumers to check; all if empty.
	Queues       []string
	SyncReplicas int
	SyncLog      bool
}

// Examine checks both servers. With an error, it still returns what it did find.
func Examine(ctx context.Context, c *handover.Client, client redis.UniversalClient, needs Needs) ([]Finding, error) {
	inRedis, errRedis := examineRedis(ctx, client, needs)
	inNATS, errNATS := examineNATS(ctx, c.JS, c.Namespace, needs)
	return append(inRedis, inNATS...), errors.Join(errRedis, errNATS)
}

// report collects the findings about one subject.
type report struct {
	subject  string
	findings []Finding
}

func (r *report) add(severity Severity, setting, problem, fix string) {
	r.findings = append(r.findings, Finding{severity, r.subject, setting, problem, fix, false})
}

// loses adds a danger that loses data.
func (r *report) loses(setting, problem, fix string) {
	r.findings = append(r.findings, Finding{Danger, r.subject, setting, problem, fix, true})
}
