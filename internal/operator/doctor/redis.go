package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

func examineRedis(ctx context.Context, client redis.UniversalClient, needs Needs) ([]Finding, error) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return examineServer(ctx, client, "Redis", needs)
	}
	var mu sync.Mutex
	var all []Finding
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		found, err := examineServer(ctx, master, "Redis at "+master.Options().Addr, needs)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, found...)
		return err
	})
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(a.Subject, b.Subject) })
	return all, err
}

// examineServer reads INFO, which managed services allow where they refuse CONFIG.
func examineServer(ctx context.Context, client redis.UniversalClient, subject string, needs Needs) ([]Finding, error) {
	text, err := client.Info(ctx).Result()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return nil, fmt.Errorf("%s: %w", subject, err)
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	return judgeRedis(subject, info, needs), nil
}

func judgeRedis(subject string, info map[string]string, needs Needs) []Finding {
	r := report{subject: subject}
	policy, log := info["maxmemory_policy"], info["aof_enabled"]
	if policy == "" || log == "" {
		r.add(Unchecked, "INFO", "it does not say whether it evicts keys or keeps a log",
			"allow this user the INFO command, or see for yourself that maxmemory-policy is noeviction and appendonly is yes")
	}
	if policy != "" && policy != "noeviction" {
		lost := "checkpoints, so that finished work runs again"
		if strings.HasPrefix(policy, "volatile") {
			lost = "finished jobs and business keys, so that duplicates run again"
		}
		r.add(Danger, "maxmemory-policy", fmt.Sprintf("maxmemory-policy is %s: when memory is full it evicts %s", policy, lost),
			"run `CONFIG SET maxmemory-policy noeviction`, and put the same in redis.conf")
	}
	if log == "0" {
		r.add(Danger, "appendonly", "appendonly is no: without persistence, a restart loses every checkpoint since the last snapshot, if there is one",
			"run `CONFIG SET appendonly yes`, and put the same in redis.conf")
	}
	if info["role"] == "slave" {
		r.add(Danger, "role", "it is a replica, and takes no writes", "give --redis the master's address, or use --redis-mode sentinel")
	}
	used, _ := strconv.ParseFloat(info["used_memory"], 64) // a figure that is missing raises no alarm
	if limit, _ := strconv.ParseFloat(info["maxmemory"], 64); limit > 0 && used > 0.9*limit {
		r.add(Warning, "maxmemory", fmt.Sprintf("it uses %s of %s: no job starts once it is full", info["used_memory_human"], info["maxmemory_human"]),
			"raise maxmemory, shorten --retention, or discard dead letters")
	}

	if replicas, err := strconv.Atoi(info["connected_slaves"]); err == nil && replicas < needs.SyncReplicas {
		r.add(Danger, "replicas", fmt.Sprintf("it has %d replicas and the worker waits for %d, so no job can end", replicas, needs.SyncReplicas),
			"add replicas, or lower --sync-replicas")
	}
	var major, minor int
	_, err := fmt.Sscanf(info["redis_version"], "%d.%d", &major, &minor)
	if tooOld := err == nil && slices.Compare([]int{major, minor}, []int{7, 2}) < 0; needs.SyncLog && (tooOld || log == "0") {
		r.add(Danger, "WAITAOF", "the worker waits for an append-only log that this server cannot confirm, so no job can end",
			"use Redis 7.2 or later with appendonly yes, or drop --sync-log")
	}
	return r.findings
}
