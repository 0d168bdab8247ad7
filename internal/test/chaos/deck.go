//go:build unix

package main

import (
	"slices"

	"github.com/cairn/cairn/internal/test/topology"
)

// fault is a kind of fault, as the report names it.
type fault string

const (
	killWorker   fault = "workers killed"
	freezeWorker fault = "workers frozen"
	killRedis    fault = "Redis killed"
	killNATS     fault = "NATS killed"
	drainWorker  fault = "workers drained"
	deploy       fault = "rolling deploys"
	cancelJobs   fault = "rounds of cancels"

	failOver    fault = "planned Redis failovers"
	killPrimary fault = "Redis primaries killed and replaced"
	killReplica fault = "Redis replicas killed"
	reshard     fault = "reshards"
	stepDown    fault = "planned NATS step-downs"
	killLeader  fault = "NATS stream leaders killed and replaced"
)

// deckFor returns the faults for these servers. The deck is shuffled and dealt again and again,
// so that even a short run has every kind. A change to its order changes what each seed means.
func deckFor(redis, nats topology.Mode) []fault {
	deck := []fault{killWorker, killWorker, killWorker, freezeWorker, freezeWorker, freezeWorker, killRedis, killNATS, drainWorker, deploy, cancelJobs}
	if redis != topology.Single {
		deck = append(deck, failOver, killPrimary, killReplica)
	}
	if redis == topology.Cluster {
		deck = append(deck, reshard)
	}
	if nats == topology.Cluster {
		deck = append(deck, stepDown, killLeader)
	}
	return deck
}

func (f fault) hitsServer() bool {
	return !slices.Contains([]fault{killWorker, freezeWorker, drainWorker, deploy, cancelJobs}, f)
}
