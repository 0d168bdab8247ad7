package topology

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
)

// Tags is how many hash tags Cairn spreads its keys over.
const Tags = 16

// Tag is a key in the slot of one of Cairn's hash tags, {0} to {15}.
func Tag(i int) string { return "{" + strconv.Itoa(i) + "}" }

// dealSlots lays the slots out so that a reshard is quick. redis-cli moves a source's lowest slots,
// and takes its time even over empty ones. So the first two primaries have nothing below
// Cairn's slots, and reshards go between them. Each primary starts with a third of the tags.
func (c cluster) dealSlots(ctx context.Context) error {
	var tagged []int
	for i := range Tags {
		slot, err := c.Nodes[0].Client.ClusterKeySlot(ctx, Tag(i)).Result()
		if err != nil {
			return err
		}
		tagged = append(tagged, int(slot))
	}
	const slotCount = 16384
	highest := slices.Max(tagged)
	var hands [primaryCount][]int
	for slot := range slotCount {
		owner := 2
		if tag := slices.Index(tagged, slot); tag >= 0 {
			owner = tag % primaryCount
		} else if slot > highest {
			owner = (slot - highest) * 2 / (slotCount - highest) // these never move: a primary with no slot turns replica
		}
		hands[owner] = append(hands[owner], slot)
	}
	for i, hand := range hands {
		if err := c.Nodes[i].Client.ClusterAddSlots(ctx, hand...).Err(); err != nil {
			return fmt.Errorf("%s: %w", c.Nodes[i], err)
		}
	}
	return nil
}

// ErrRedisCLI means that redis-cli ran and failed. The error has its output.
var ErrRedisCLI = errors.New("redis-cli failed")

// Reshard moves three or four of Cairn's slots to another primary with `redis-cli --cluster reshard`,
// to which it adds args. The cluster must be whole. Tags 2, 5, 8, 11 and 14 never move.
// A failure can leave a slot half moved, and the cluster is then not whole until [Redis.Fix].
func (r *Redis) Reshard(ctx context.Context, args ...string) error {
	if r.Mode != Cluster {
		return errors.New("only a cluster can be resharded")
	}
	var primaries [primaryCount]*RedisNode
	var tags [primaryCount]int
	for i := range Tags {
		primary, err := r.Primary(ctx, Tag(i))
		if err != nil {
			return err
		}
		primaries[primary.group] = primary
		tags[primary.group]++
	}
	from, to := primaries[0], primaries[1]
	if tags[1] > tags[0] {
		from, to = to, from
	}
	fromID, errFrom := from.clusterID(ctx)
	toID, errTo := to.clusterID(ctx)
	if err := errors.Join(errFrom, errTo); err != nil {
		return err
	}
	return redisCLI(ctx, slices.Concat([]string{
		"--cluster", "reshard", from.Addr(), "--cluster-yes",
		"--cluster-from", fromID, "--cluster-to", toID, "--cluster-slots", strconv.Itoa(tags[from.group] / 2),
	}, args))
}

func redisCLI(ctx context.Context, args []string) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(limited, "redis-cli", args...)
	EndWithParent(cmd)
	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return ctx.Err()
	} else if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return fmt.Errorf("%w (%w):\n%s", ErrRedisCLI, err, output)
	}
	return err
}

// migrating is how a node lists a slot that it is giving away, and the taker's id.
var migrating = regexp.MustCompile(`\[(\d+)->-(\w+)\]`)

// Fix finishes the move of a slot after a reshard that failed. Of a key that is on both nodes, the source's copy wins.
// It does not use `redis-cli --cluster fix`, under which clients miss keys that exist, and lose what they write to them.
func (r *Redis) Fix(ctx context.Context) error {
	byID := map[string]*RedisNode{}
	for _, n := range r.Nodes {
		id, err := n.clusterID(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
		byID[id] = n
	}
	for _, from := range r.Nodes {
		table, err := from.Client.ClusterNodes(ctx).Result()
		if err != nil {
			return fmt.Errorf("%s: %w", from, err)
		}
		if from.reports(ctx, map[string]string{"role": "master"}) != nil {
			continue // Valkey's replicas list their primary's moves too
		}
		for _, move := range migrating.FindAllStringSubmatch(table, -1) {
			slot, _ := strconv.Atoi(move[1]) // the pattern allows only digits
			if err := finishMove(ctx, slot, from, byID[move[2]], move[2]); err != nil {
				return fmt.Errorf("moving slot %d from %s: %w", slot, from, err)
			}
		}
	}
	return nil
}

func finishMove(ctx context.Context, slot int, from, to *RedisNode, toID string) error {
	for {
		keys, err := from.Client.ClusterGetKeysInSlot(ctx, slot, 100).Result()
		if err != nil {
			return err
		} else if len(keys) == 0 {
			break
		}
		migrate := []any{"MIGRATE", host, to.port.number, "", 0, answerTime.Milliseconds(), "REPLACE", "KEYS"}
		for _, key := range keys {
			migrate = append(migrate, key)
		}
		if err := from.Client.Do(ctx, migrate...).Err(); err != nil {
			return err
		}
	}
	// The taker first, or each would send clients to the other.
	if err := to.Client.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", toID).Err(); err != nil {
		return err
	}
	return from.Client.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", toID).Err()
}
