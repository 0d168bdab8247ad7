//go:build unix

// Command chaos runs jobs through random kills, freezes, restarts, failovers, drains, deploys and cancels,
// and judges Cairn by the provider's log and the streams. It needs redis-server on PATH, and redis-cli
// for a cluster. It talks only to processes that it starts. See docs/guarantees.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/test/topology"
)

// plan is what a run does.
type plan struct {
	seed                  uint64
	jobs, faults, workers int
	lease                 time.Duration
	redis, nats           topology.Mode
	deck                  []fault
	// One job in ordered has an order key.
	ordered int
	// linger is how long jobs get to move on after the provider's last call.
	linger time.Duration
}

const usuallyOrdered = 3

func main() {
	playRole(func(redis.UniversalClient) {})
	logging.Disable()
	p := plan{linger: patience, ordered: usuallyOrdered}
	cmd := &cobra.Command{
		Use: "chaos", Short: "Run jobs through random faults, and check Cairn's guarantees", Args: cli.Args(),
		Example: "  go run ./internal/test/chaos\n  go run ./internal/test/chaos --jobs 100000 --faults 220 --seed 1\n" +
			"  go run ./internal/test/chaos --redis cluster --nats cluster --jobs 10000",
		RunE: func(cmd *cobra.Command, _ []string) error { return p.command(cmd) },
	}
	cmd.Flags().Uint64Var(&p.seed, "seed", 0, "fixes the order, moments and lengths of the faults (default random)")
	cmd.Flags().IntVar(&p.jobs, "jobs", 2000, "jobs, of four nodes each; half are sagas with signals")
	cmd.Flags().IntVar(&p.faults, "faults", 0, "kills, freezes, failovers, drains, deploys and so on (default two decks: 22 on single servers)")
	cmd.Flags().IntVar(&p.workers, "workers", 3, "worker processes")
	cli.Duration(cmd.Flags(), &p.lease, "lease", time.Second, "the workers' lease")
	cli.Choice(cmd, cmd.Flags(), &p.redis, "redis", topology.Single, []topology.Mode{topology.Single, topology.Sentinel, topology.Cluster}, "the Redis to start")
	cli.Choice(cmd, cmd.Flags(), &p.nats, "nats", topology.Single, []topology.Mode{topology.Single, topology.Cluster}, "the NATS to start")
	cli.Main(cmd)
}

func (p plan) command(cmd *cobra.Command) error {
	if p.deck = deckFor(p.redis, p.nats); !cmd.Flags().Changed("faults") {
		p.faults = 2 * len(p.deck)
	}
	if p.faults < 1 || p.jobs < p.faults || p.workers < 2 || p.lease < time.Second {
		return cli.Usagef("it takes a fault or more, a job for each fault, two workers and a lease of 1s")
	}
	if p.seed == 0 {
		p.seed = rand.Uint64()
	}
	dir, err := os.MkdirTemp("", "cairn-chaos-")
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "seed %d; data and logs are in %s, which is kept if the run fails\n", p.seed, dir)
	v, err := p.run(cmd.Context(), dir, cmd.ErrOrStderr())
	if errors.Is(err, context.Canceled) {
		return errors.Join(err, os.RemoveAll(dir))
	} else if err != nil {
		return err
	}
	if v.print(cmd.OutOrStdout(), p); len(v.violations) > 0 {
		return cli.ErrReported
	}
	return os.RemoveAll(dir)
}
