// Package topology starts Redis and NATS as they are deployed, one process for each server, and
// kills them, fails them over and reshards them. Everything listens on loopback.
//
// It runs redis-server and redis-cli from PATH: Redis 6.2 or later, or Valkey under those names.
// It takes no testing.TB, since the chaos command uses it. Package testenv wraps it for tests.
package topology

import (
	"context"
	"fmt"
	"time"
)

// Mode is a way to deploy a server, spelt as for --redis-mode.
type Mode string

// NATS has no Sentinel mode.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

const (
	// patience bounds each wait. It outlasts the 30s for which a sentinel does nothing after it was starved of CPU.
	patience = time.Minute
	// answerTime bounds one question to a server.
	answerTime = 2 * time.Second
)

// await polls until check returns nil. If it gives up, its error has the last thing that check found wrong.
func await(ctx context.Context, what string, check func() error) error {
	return awaitFor(ctx, patience, what, check)
}

func awaitFor(ctx context.Context, limit time.Duration, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
