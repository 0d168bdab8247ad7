package topology

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

// Redis is a lone server, a master with replicas and sentinels, or a cluster.
// Where a method takes a key, only a cluster looks at it.
type Redis struct {
	RedisAddress
	// Nodes hold the data.
	Nodes     []*RedisNode
	Sentinels []*RedisNode

	scheme scheme
}

// scheme is what differs between the modes. Only start waits; the others look or ask once.
type scheme interface {
	start(ctx context.Context, dir string, args []string) error
	// primary fails while those who decide disagree.
	primary(ctx context.Context, key string) (*RedisNode, error)
	// demote asks for a planned failover.
	demote(ctx context.Context, primary *RedisNode) error
	whole(ctx context.Context) error
}

// StartRedis starts the servers of a mode with their data under dir, and returns once they
// are whole. args go to each node that holds data, and override its settings.
func StartRedis(ctx context.Context, dir string, mode Mode, args ...string) (*Redis, error) {
	r := &Redis{RedisAddress: RedisAddress{Mode: mode}}
	r.scheme = map[Mode]scheme{Single: single{r}, Sentinel: sentinel{r}, Cluster: cluster{r}}[mode]
	if r.scheme == nil {
		return nil, fmt.Errorf("there is no Redis mode %q", mode)
	}
	err := r.scheme.start(ctx, dir, args)
	if err == nil {
		err = r.AwaitWhole(ctx)
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	entries := r.Nodes
	if mode == Sentinel {
		entries = r.Sentinels
	}
	for _, n := range entries {
		r.Addrs = append(r.Addrs, n.Addr())
	}
	return r, nil
}

// All returns the nodes and the sentinels.
func (r *Redis) All() []*RedisNode { return slices.Concat(r.Nodes, r.Sentinels) }

// Stop kills every server for good. The caller removes the folder.
func (r *Redis) Stop() {
	for _, n := range r.All() {
		_ = n.Client.Close()
		n.stop()
	}
}

// Primary returns the node that takes a key's writes, once the sentinels or the cluster's
// nodes agree on it. That is a killed node until it has been replaced.
func (r *Redis) Primary(ctx context.Context, key string) (*RedisNode, error) {
	return r.AwaitNewPrimary(ctx, key, nil)
}

// Replicas returns the other nodes that keep a key, whether or not they are up.
func (r *Redis) Replicas(ctx context.Context, key string) ([]*RedisNode, error) {
	primary, err := r.Primary(ctx, key)
	if err != nil {
		return nil, err
	}
	return r.peers(primary), nil
}

// AwaitNewPrimary waits until a key's primary is another than old, and returns it.
func (r *Redis) AwaitNewPrimary(ctx context.Context, key string, old *RedisNode) (*RedisNode, error) {
	return r.awaitNewPrimary(ctx, patience, key, old)
}

func (r *Redis) awaitNewPrimary(ctx context.Context, limit time.Duration, key string, old *RedisNode) (primary *RedisNode, err error) {
	err = awaitFor(ctx, limit, "a primary", func() (err error) {
		if primary, err = r.scheme.primary(ctx, key); err == nil && primary == old {
			return fmt.Errorf("it is still %s", old)
		}
		return err
	})
	return primary, err
}

// Failover has a key's primary replaced while it runs, and returns the new one once it is known.
// Under Sentinel the old one takes writes, which are lost, for about ten seconds more.
func (r *Redis) Failover(ctx context.Context, key string) (primary *RedisNode, err error) {
	if r.Mode == Single {
		return nil, errAlone
	}
	old, err := r.Primary(ctx, key)
	if err != nil {
		return nil, err
	}
	// Redis drops a failover that has not worked after about 5s, as when the replica stood for election a moment before.
	const try = 6 * time.Second
	err = await(ctx, "a failover", func() (err error) {
		if primary, err = r.scheme.primary(ctx, key); err != nil || primary != old {
			return err // the last try may have been only slow
		}
		if err = r.scheme.demote(ctx, old); err == nil {
			primary, err = r.awaitNewPrimary(ctx, try, key, old)
		}
		return err
	})
	return primary, err
}

// AwaitWhole waits until every replica is in step with its primary, and the sentinels or the
// cluster's nodes all know it. It restarts and thaws nothing, and fails at once if that is needed.
func (r *Redis) AwaitWhole(ctx context.Context) error {
	for _, n := range r.All() {
		if !n.Up() {
			return fmt.Errorf("%s is killed or frozen", n)
		}
	}
	return await(ctx, "Redis to be whole", func() error { return r.scheme.whole(ctx) })
}

// peers returns the other nodes of a node's group.
func (r *Redis) peers(of *RedisNode) []*RedisNode {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *RedisNode) bool { return n == of || n.group != of.group })
}

func (r *Redis) nodeAt(addr string) (*RedisNode, error) {
	for _, n := range r.Nodes {
		if n.Addr() == addr {
			return n, nil
		}
	}
	return nil, fmt.Errorf("no node is at %q", addr)
}

// addNodes makes the nodes that hold data, and does not start them.
func (r *Redis) addNodes(dir string, groups, each int, args func(context.Context, *RedisNode) []string) error {
	for i := range groups * each {
		n, err := newRedisNode(dir, fmt.Sprint("redis-", i))
		if err != nil {
			return err
		}
		n.group = i % groups
		n.command = func(ctx context.Context) (*exec.Cmd, error) { return n.server(args(ctx, n)...), nil }
		r.Nodes = append(r.Nodes, n)
	}
	return nil
}

func startEach(ctx context.Context, nodes []*RedisNode) error {
	for _, n := range nodes {
		if err := n.Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

var errAlone = errors.New("a lone server has no other to take over")

type single struct{ *Redis }

func (s single) start(ctx context.Context, dir string, args []string) error {
	if err := s.addNodes(dir, 1, 1, func(context.Context, *RedisNode) []string { return args }); err != nil {
		return err
	}
	return startEach(ctx, s.Nodes)
}

func (s single) primary(context.Context, string) (*RedisNode, error) { return s.Nodes[0], nil }
func (s single) demote(context.Context, *RedisNode) error            { return errAlone }
func (s single) whole(ctx context.Context) error                     { return s.Nodes[0].ready(ctx) }
