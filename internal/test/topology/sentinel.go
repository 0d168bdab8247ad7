package topology

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// sentinel is one master, two replicas and three sentinels.
type sentinel struct{ *Redis }

func (s sentinel) start(ctx context.Context, dir string, args []string) error {
	err := s.addNodes(dir, 1, 3, func(ctx context.Context, n *RedisNode) []string { return slices.Concat(s.role(ctx, n), args) })
	if err != nil {
		return err
	}
	for i := range 3 {
		n, err := newRedisNode(dir, fmt.Sprint("sentinel-", i))
		if err != nil {
			return err
		}
		s.Sentinels = append(s.Sentinels, n)
	}
	for _, n := range s.Sentinels {
		if err := s.configure(n); err != nil {
			return err
		}
	}
	if err := startEach(ctx, s.Nodes); err != nil {
		return err
	}
	// A sentinel that finds a replica still syncing may not look again for 10s.
	if err := await(ctx, "the replicas", func() error { return s.Nodes[0].leads(ctx, s.Nodes[1:]) }); err != nil {
		return err
	}
	return startEach(ctx, s.Sentinels)
}

// role has a node start as a replica of the sentinels' master, as the start scripts of Helm charts do.
// So a master that was replaced while it was down does not come back as a second one.
func (s sentinel) role(ctx context.Context, n *RedisNode) []string {
	master := s.Nodes[0]
	if slices.ContainsFunc(s.Sentinels, (*RedisNode).Up) {
		var err error
		if master, err = s.Primary(ctx, ""); err != nil {
			return nil // the sentinels will give it its role once they agree
		}
	}
	if master == n {
		return nil
	}
	return []string{"--replicaof", host, strconv.Itoa(master.port.number)}
}

// configure writes the file in which a sentinel also keeps what it learns.
// It names the replicas and the other sentinels, which would take seconds to discover.
func (s sentinel) configure(n *RedisNode) error {
	id := func(n *RedisNode) string { return fmt.Sprintf("%040d", n.port.number) }
	text := fmt.Appendf(nil, "bind %s\nport %d\ndir %q\nsentinel myid %s\n", host, n.port.number, n.Dir, id(n))
	set := func(option string, values ...any) {
		text = fmt.Appendln(text, append([]any{"sentinel", option, MasterName}, values...)...)
	}
	set("monitor", host, s.Nodes[0].port.number, 2)
	set("down-after-milliseconds", detection)
	set("failover-timeout", 4000) // a split vote is held again after twice this
	for _, replica := range s.Nodes[1:] {
		set("known-replica", host, replica.port.number)
	}
	for _, other := range s.Sentinels {
		if other != n {
			set("known-sentinel", host, other.port.number, id(other))
		}
	}
	file := filepath.Join(n.Dir, "sentinel.conf")
	n.command = func(context.Context) (*exec.Cmd, error) { return exec.Command("redis-server", file, "--sentinel"), nil }
	n.ready = func(ctx context.Context) error {
		// By default a sentinel reads each node's role every 10s. Redis 6.2 refuses this, and is only slower to be whole.
		_ = n.Client.Do(ctx, "SENTINEL", "DEBUG", "INFO-PERIOD", 1000).Err()
		return n.Client.Ping(ctx).Err()
	}
	return os.WriteFile(file, text, 0o600)
}

func (s sentinel) primary(ctx context.Context, _ string) (*RedisNode, error) {
	return agreed(s.Sentinels, func(n *RedisNode) (*RedisNode, error) {
		addr, err := n.Client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
		if err != nil {
			return nil, err
		}
		return s.nodeAt(strings.Join(addr, ":"))
	})
}

func (s sentinel) demote(ctx context.Context, _ *RedisNode) error {
	i := slices.IndexFunc(s.Sentinels, (*RedisNode).Up)
	if i < 0 {
		return errors.New("every sentinel is down")
	}
	return s.Sentinels[i].Client.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err()
}

func (s sentinel) whole(ctx context.Context) error {
	master, err := s.primary(ctx, "")
	if err != nil {
		return err
	}
	if err := master.leads(ctx, s.peers(master)); err != nil {
		return err
	}
	for _, n := range s.Sentinels {
		port := strconv.Itoa(master.port.number)
		// Any trouble, and a failover under way, adds to the flags.
		err := errors.Join(
			sees(ctx, n, 1, map[string]string{"flags": "master", "port": port, "role-reported": "master"}, "MASTERS"),
			sees(ctx, n, len(s.Nodes)-1, map[string]string{"flags": "slave", "master-port": port, "master-link-status": "ok"}, "REPLICAS", MasterName),
			sees(ctx, n, len(s.Sentinels)-1, map[string]string{"flags": "sentinel"}, "SENTINELS", MasterName),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// sees returns nil if a sentinel answers a question with count servers that all have these fields.
func sees(ctx context.Context, n *RedisNode, count int, want map[string]string, question ...any) error {
	cmd := redis.NewMapStringStringSliceCmd(ctx, append([]any{"SENTINEL"}, question...)...)
	if err := n.Client.Process(ctx, cmd); err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	if len(cmd.Val()) != count {
		return fmt.Errorf("%s knows %d %s, not %d", n, len(cmd.Val()), question[0], count)
	}
	for _, server := range cmd.Val() {
		for field, value := range want {
			if server[field] != value {
				return fmt.Errorf("%s sees port %s with %s %q, not %q", n, server["port"], field, server[field], value)
			}
		}
	}
	return nil
}
