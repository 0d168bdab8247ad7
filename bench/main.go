// Command bench measures Cairn beside a bare floor, asynq, River and DBOS, on
// servers that it starts on loopback. It needs Linux, and redis-server, initdb
// and postgres on PATH. Run it from this folder:
//
//	go run .                     everything
//	go run . -rounds 1 rate      one trial, once
//	go run . -base DIR rate      also with the workers of another checkout
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A trial is a group of measurements that are compared with each other.
type trial struct {
	name         string
	measurements []measurement
}

// A measurement runs on fresh servers, and reports one or more figures.
type measurement struct {
	name string
	run  func(context.Context, *rig) ([]figure, error)
}

func trials() []trial {
	return []trial{
		{"rate", rateMeasurements()},
		{"signals", signalMeasurements()},
		{"tasks", taskMeasurements()},
		{"order", orderMeasurements()},
		{"schedules", []measurement{manySchedules(1), manySchedules(100_000)}},
		{"cpu", cpuMeasurements()},
		{"latency", latencyMeasurements()},
		{"enqueue", enqueueMeasurements()},
		{"state", stateMeasurements()},
		{"growth", growthMeasurements()},
		{"footprint", footprintMeasurements()},
		{"waiting", waitingMeasurements()},
		{"backlog", backlogMeasurements()},
	}
}

func main() {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		exit(roles[os.Args[1]](os.Args[2:]))
	}
	rounds := flag.Int("rounds", 5, "runs of each measurement; the median is reported")
	only := flag.String("only", "", "run only the measurements whose names match this `regexp`")
	profile := flag.String("profile", "", "write the Go worker's CPU profile to this `file`, and its allocations to FILE.allocs")
	base := flag.String("base", "", "measure this `checkout` of Cairn, such as an earlier release, in turn with this one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args(), *only, *rounds, *profile, *base)
	stop()
	exit(err)
}

// roles are the child processes that this program also plays.
var roles = map[string]func(args []string) error{"serve-nats": serveNATS, "work-floor": workFloor}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, names []string, only string, rounds int, profile, base string) error {
	chosen, err := choose(names, only)
	if err != nil {
		return err
	}
	shared, err := newWorkshop(ctx, profile, "..")
	if err != nil {
		return err
	}
	defer shared.close()
	if base != "" {
		other, err := newWorkshop(ctx, "", base)
		if err != nil {
			return err
		}
		defer other.close()
		for i, t := range chosen {
			chosen[i].measurements = inTurn(t.measurements, other)
		}
	}
	for _, t := range chosen {
		var results table
		// Each round runs every measurement once, so that a slow minute hurts them all alike.
		for round := range rounds {
			for _, m := range t.measurements {
				figures, err := shared.measure(ctx, m)
				if err != nil {
					return fmt.Errorf("%s: %w", m.name, err)
				}
				fmt.Fprintf(os.Stderr, "round %d: %s: %v\n", round+1, m.name, figures)
				results.add(m.name, figures)
			}
		}
		if err := results.print(os.Stdout, t.name); err != nil {
			return err
		}
	}
	return nil
}

// inTurn follows each measurement of Cairn with the same one on another workshop's workers.
func inTurn(measurements []measurement, other *workshop) (all []measurement) {
	for _, m := range measurements {
		if all = append(all, m); !ofPeer.MatchString(m.name) {
			all = append(all, measurement{m.name + " (base)", func(ctx context.Context, _ *rig) ([]figure, error) { return other.measure(ctx, m) }})
		}
	}
	return all
}

var ofPeer = regexp.MustCompile(`floor|asynq|River|DBOS`)

func choose(names []string, only string) ([]trial, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	var chosen []trial
	var known []string
	for _, t := range trials() {
		known = append(known, t.name)
		t.measurements = slices.DeleteFunc(t.measurements, func(m measurement) bool { return !pattern.MatchString(m.name) })
		if len(t.measurements) > 0 && (len(names) == 0 || slices.Contains(names, t.name)) {
			chosen = append(chosen, t)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no trial is called %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
