package topology

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// detection is how long a node may be silent before its peers take it for dead, in milliseconds.
const detection = "2000"

// RedisNode is a Redis server or a sentinel.
type RedisNode struct {
	*Process
	// Client talks to this node alone, in RESP2, and does not retry. It closes with the topology.
	Client *redis.Client

	// group is the same for a primary and its replicas, whichever of them is the primary now.
	group int
}

func newRedisNode(dir, name string) (*RedisNode, error) {
	p, err := newProcess(dir, name)
	if err != nil {
		return nil, err
	}
	n := &RedisNode{Process: p, Client: redis.NewClient(&redis.Options{
		Addr: p.Addr(), Protocol: 2, MaxRetries: -1, DialerRetries: 1, ReadTimeout: answerTime, ContextTimeoutEnabled: true,
	})}
	p.ready = func(ctx context.Context) error { return n.Client.Ping(ctx).Err() } // refused while the data loads
	return n, nil
}

// server is the command for a node that holds data. It writes its log before each reply, and need
// not sync: the kernel outlives a kill. With everysec, a slow disk can delay the write.
func (n *RedisNode) server(args ...string) *exec.Cmd {
	return exec.Command("redis-server", slices.Concat([]string{
		"--bind", host, "--port", strconv.Itoa(n.port.number), "--dir", n.Dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0",
	}, args)...)
}

// leads returns nil if n is a primary, and these replicas and no others are in step with it.
func (n *RedisNode) leads(ctx context.Context, replicas []*RedisNode) error {
	if err := n.reports(ctx, map[string]string{"role": "master", "connected_slaves": strconv.Itoa(len(replicas))}); err != nil {
		return err
	}
	for i, replica := range replicas {
		err := replica.reports(ctx, map[string]string{"master_port": strconv.Itoa(n.port.number), "master_link_status": "up"})
		if err != nil {
			return err
		}
		// WAIT counts a replica only once the primary has it online.
		if line := n.Client.InfoMap(ctx, "replication").Item("Replication", fmt.Sprint("slave", i)); !strings.Contains(line, "state=online") {
			return fmt.Errorf("%s has the replica %q", n, line)
		}
	}
	return nil
}

// reports returns nil if the node's INFO has these fields.
func (n *RedisNode) reports(ctx context.Context, want map[string]string) error {
	info := n.Client.InfoMap(ctx, "replication")
	if err := info.Err(); err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	for field, value := range want {
		if got := info.Item("Replication", field); got != value {
			return fmt.Errorf("%s has %s %q, not %q", n, field, got, value)
		}
	}
	return nil
}

// agreed asks each node that is up, and returns their answer if they all give the same.
func agreed[T comparable](nodes []*RedisNode, ask func(*RedisNode) (T, error)) (T, error) {
	var answer, none T
	var first *RedisNode
	for _, n := range nodes {
		if !n.Up() {
			continue
		}
		got, err := ask(n)
		if err != nil {
			return none, fmt.Errorf("%s: %w", n, err)
		}
		if first == nil {
			first, answer = n, got
		} else if got != answer {
			return none, fmt.Errorf("%s says %v, and %s says %v", first, answer, n, got)
		}
	}
	if first == nil {
		return none, fmt.Errorf("all of %v are down", nodes)
	}
	return answer, nil
}
