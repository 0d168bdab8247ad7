package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairn/cairn/internal/operator"
)

// Blocks finds what holds work up just now, whatever the settings.
func Blocks(ctx context.Context, c *operator.Client) ([]Finding, error) {
	cluster, account, dead := report{subject: "Redis Cluster"}, report{subject: "the NATS account"}, report{subject: "stream " + c.Namespace.DeadStream()}
	if c.Store.Migrating(ctx) {
		cluster.add(Warning, "slots", "a slot is half moved, and its jobs wait", "if no reshard is running, stop the workers and run `redis-cli --cluster fix`")
		return cluster.findings, nil
	}
	bounded, cancel := context.WithTimeout(ctx, 2*time.Second) // a user who may not ask gets no answer
	defer cancel()
	if info, err := c.JS.AccountInfo(bounded); err == nil {
		for _, tier := range append(slices.Collect(maps.Values(info.Tiers)), info.Tier) {
			if limit := tier.Limits.MaxStore; limit > 0 && int64(tier.Store) >= limit/10*9 {
				account.add(Warning, "max_storage", fmt.Sprintf("it stores %d of its %d bytes, and takes no jobs beyond that", tier.Store, limit),
					"raise its limit, let workers catch up, or replay or discard dead letters")
			}
		}
	}
	count, err := c.CountUnlisted(ctx)
	if count > 0 {
		dead.add(Warning, "entries", fmt.Sprintf("dead jobs with no entry: %d. NATS has no room for them, or has lost them, so `dlq list` misses them", count),
			"make room, and a worker or `cairn serve` stores them; until then, `cairn job list --status dead` has them, and they can be replayed by id")
	}
	return append(account.findings, dead.findings...), err
}
