// Package doctor finds the settings of NATS and Redis that break Cairn's
// guarantees, and says how to mend each. It changes nothing.
package doctor

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/wire"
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
}

// Needs are what a worker asks of the servers.
type Needs struct {
	Namespace wire.Namespace
	// Queues are the consumers to check; all if empty.
	Queues       []string
	SyncReplicas int
	SyncLog      bool
}

// Examine checks both servers. With an error, it still returns what it did find.
func Examine(ctx context.Context, js jetstream.JetStream, client redis.UniversalClient, needs Needs) ([]Finding, error) {
	inRedis, errRedis := examineRedis(ctx, client, needs)
	inNATS, errNATS := examineNATS(ctx, js, needs)
	return append(inRedis, inNATS...), errors.Join(errRedis, errNATS)
}

// report collects the findings about one subject.
type report struct {
	subject  string
	findings []Finding
}

func (r *report) add(severity Severity, setting, problem, fix string) {
	r.findings = append(r.findings, Finding{severity, r.subject, setting, problem, fix})
}
