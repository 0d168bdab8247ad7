package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const primaryCount = 3

// cluster is three primaries with one replica each.
type cluster struct{ *Redis }

func (c cluster) start(ctx context.Context, dir string, args []string) error {
	args = slices.Concat([]string{"--cluster-enabled", "yes", "--cluster-node-timeout", detection}, args)
	if err := c.addNodes(dir, primaryCount, 2, func(context.Context, *RedisNode) []string { return args }); err != nil {
		return err
	}
	if err := startEach(ctx, c.Nodes); err != nil {
		return err
	}
	if err := c.dealSlots(ctx); err != nil {
		return err
	}
	for i, n := range c.Nodes {
		// With epochs of their own, the nodes have no collisions to settle.
		if err := n.Client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		for _, earlier := range c.Nodes[:i] {
			if err := n.Client.ClusterMeet(ctx, host, strconv.Itoa(earlier.port.number)).Err(); err != nil {
				return fmt.Errorf("%s: %w", n, err)
			}
		}
	}
	for _, replica := range c.Nodes[primaryCount:] {
		err := await(ctx, replica.String()+" to meet its primary", func() error {
			id, err := c.Nodes[replica.group].clusterID(ctx)
			if err != nil {
				return err
			}
			return replica.Client.ClusterReplicate(ctx, id).Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *RedisNode) clusterID(ctx context.Context) (string, error) {
	return n.Client.Do(ctx, "CLUSTER", "MYID").Text()
}

func (c cluster) primary(ctx context.Context, key string) (*RedisNode, error) {
	return agreed(c.Nodes, func(n *RedisNode) (*RedisNode, error) {
		slot, err := n.Client.ClusterKeySlot(ctx, key).Result()
		if err != nil {
			return nil, err
		}
		ranges, err := n.Client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
		if err != nil {
			return nil, err
		}
		for _, r := range ranges {
			if r.Start <= int(slot) && int(slot) <= r.End {
				return c.nodeAt(r.Nodes[0].Addr)
			}
		}
		return nil, fmt.Errorf("slot %d has no owner", slot)
	})
}

func (c cluster) demote(ctx context.Context, primary *RedisNode) error {
	return c.peers(primary)[0].Client.ClusterFailover(ctx).Err()
}

func (c cluster) whole(ctx context.Context) error {
	// redis-cli, too, refuses to reshard until all nodes have the same view.
	view, err := agreed(c.Nodes, func(n *RedisNode) (string, error) { return c.healthyView(ctx, n) })
	if err != nil {
		return err
	}
	primaries := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *RedisNode) bool { return !strings.Contains(view, n.Addr()+" master") })
	if len(primaries) != primaryCount {
		return fmt.Errorf("the primaries are %v", primaries)
	}
	for _, primary := range primaries {
		if err := primary.leads(ctx, c.peers(primary)); err != nil {
			return err
		}
	}
	return nil
}

// healthyView is each node's address, role, primary and slots as n sees them. It fails if n sees any trouble.
func (c cluster) healthyView(ctx context.Context, n *RedisNode) (string, error) {
	info, errInfo := n.Client.ClusterInfo(ctx).Result()
	table, errTable := n.Client.ClusterNodes(ctx).Result()
	if err := errors.Join(errInfo, errTable); err != nil {
		return "", err
	}
	var view []string
	for line := range strings.Lines(table) {
		// ID ADDRESS@BUS FLAGS PRIMARY PING PONG EPOCH LINK SLOT...
		fields := strings.Fields(line)
		addr, _, _ := strings.Cut(fields[1], "@")
		role := strings.TrimPrefix(fields[2], "myself,")
		// A slot in brackets is on the move.
		if role != "master" && role != "slave" || fields[7] != "connected" || strings.Contains(line, "[") {
			return "", fmt.Errorf("it sees %s", strings.TrimSpace(line))
		}
		view = append(view, fmt.Sprintln(addr, role, fields[3], fields[8:]))
	}
	if len(view) != len(c.Nodes) || !strings.Contains(info, "cluster_state:ok") {
		return "", fmt.Errorf("it knows %d nodes, and has %s", len(view), strings.Fields(info)[0])
	}
	slices.Sort(view)
	return strings.Join(view, ""), nil
}
