//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/internal/wire"
)

// strikeServer deals a fault to Redis or NATS. It returns once every server runs again, which is before they are whole.
func (r *run) strikeServer(ctx context.Context, f fault, share float64) error {
	// The low digits of share pick the victim. A draw for that would change what each seed means.
	pick := int(share * 1e6)
	redis, key := r.fleet.redis, topology.Tag(pick%topology.Tags)
	nats, stream := r.fleet.nats, r.operator.Namespace.JobsStream()
	pause := func() error { time.Sleep(r.outage(share)); return nil }
	switch f {
	case killRedis, killPrimary:
		primary, err := redis.Primary(ctx, key)
		if err != nil {
			return err
		}
		if f == killRedis {
			return bounce(ctx, primary.Process, pause) // mostly back before it is missed
		}
		return bounce(ctx, primary.Process, func() error { return errorOf(redis.AwaitNewPrimary(ctx, key, primary)) })
	case killReplica:
		replicas, err := redis.Replicas(ctx, key)
		if err != nil {
			return err
		}
		return bounce(ctx, replicas[pick%len(replicas)].Process, pause)
	case failOver:
		return errorOf(redis.Failover(ctx, key))
	case reshard:
		return r.reshard(ctx)
	case stepDown:
		return errors.Join(errorOf(nats.StepDownStream(ctx, stream)), errorOf(nats.StepDownConsumer(ctx, stream, wire.DefaultQueue)))
	case killLeader:
		leader, err := nats.StreamLeader(ctx, stream)
		if err != nil {
			return err
		}
		return bounce(ctx, leader.Process, func() error { return errorOf(nats.StreamLeader(ctx, stream)) })
	default:
		return bounce(ctx, nats.Nodes[pick%len(nats.Nodes)].Process, pause)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// bounce kills a server, and restarts it after wait.
func bounce(ctx context.Context, server *topology.Process, wait func() error) error {
	server.Kill()
	if err := wait(); err != nil {
		return err
	}
	return server.Restart(ctx)
}

// reshard notes a failure for the judge. It then repairs the cluster, so that the run can go on.
func (r *run) reshard(ctx context.Context) error {
	// Redis 7.0 moves a slot's newest keys first. With refusals before the ballast and
	// more jobs after it, those jobs move early and the index of waiting jobs late.
	time.Sleep(slowest / 2)
	if err := r.fillSlots(ctx); err != nil {
		return err
	}
	time.Sleep(slowest / 2)
	err := r.fleet.redis.Reshard(ctx)
	if !errors.Is(err, topology.ErrRedisCLI) {
		return err
	}
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	r.found = append(r.found, violation{stuckSlot, strings.Join(lines[max(len(lines)-10, 0):], "\n    ")})
	if errFix := r.fleet.redis.Fix(ctx); errFix != nil {
		return errors.Join(err, errFix)
	}
	return nil
}

// heal waits until the servers are whole. No deployment promises to outlive a second fault before that.
func (r *run) heal(ctx context.Context) error {
	return errors.Join(r.fleet.redis.AwaitWhole(ctx), r.fleet.nats.AwaitWhole(ctx))
}

// ballast is how many keys of another application share each of Cairn's slots.
const ballast = 4000

// fillSlots makes a reshard take its time: a slot with few keys has moved before any job can meet it half moved.
// The keys are made anew each time, so that they are newer than Cairn's indexes.
func (r *run) fillSlots(ctx context.Context) error {
	client := r.fleet.redis.Client()
	defer client.Close() //nolint:errcheck // nothing is buffered
	for tag := range topology.Tags {
		var keys, pairs []string
		for i := range ballast {
			key := fmt.Sprint("ballast:", topology.Tag(tag), i)
			keys, pairs = append(keys, key), append(pairs, key, "")
		}
		if err := errors.Join(client.Del(ctx, keys...).Err(), client.MSet(ctx, pairs).Err()); err != nil {
			return err
		}
	}
	return nil
}
