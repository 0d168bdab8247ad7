package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/store"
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

func examineServer(ctx context.Context, client redis.UniversalClient, subject string, needs Needs) ([]Finding, error) {
	info, err := store.ReadInfo(client.Info(ctx))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", subject, err)
	} else if info["loading"] == "1" { // while it reads its log, it says that it has none
		return nil, fmt.Errorf("%s is still loading its data", subject)
	}
	r := report{subject: subject, findings: judgeRedis(subject, info, needs)}
	if info.Replicated() && redis.HasErrorPrefix(client.Do(ctx, "WAIT", 0, 1).Err(), "unknown command") {
		r.add(Warning, "WAIT", "it has replicas and no WAIT command, so a failover can lose writes that Cairn has acted on", "use a server that has the command")
	}
	return r.findings, nil
}

func judgeRedis(subject string, info store.Info, needs Needs) []Finding {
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
		r.loses("maxmemory-policy", fmt.Sprintf("maxmemory-policy is %s: when memory is full it evicts %s", policy, lost),
			"run `CONFIG SET maxmemory-policy noeviction`, and put the same in redis.conf")
	}
	const keepLog = "run `CONFIG SET appendonly yes`, and put the same in redis.conf"
	replicas, counted := info.LiveReplicas(), info["connected_slaves"] != ""
	switch {
	case log != "0", info["role"] == "slave": // a replica turns its log off while it loads a snapshot
	case !info.Replicated():
		r.loses("appendonly", "appendonly is no: with no log and no replica, a restart loses every checkpoint since the last snapshot, if there is one", keepLog)
	case replicas == 0:
		r.add(Warning, "appendonly", "appendonly is no, and its replicas are down: a restart now loses its checkpoints", "start a replica, or "+keepLog)
	default:
		r.add(Warning, "appendonly", "appendonly is no: its replicas keep the data, unless it restarts before one is promoted and empties them too", keepLog)
	}
	if info["role"] == "slave" {
		r.add(Danger, "role", "it is a replica, and takes no writes", "give --redis the master's address, or use --redis-mode sentinel")
	}
	if log != "0" && info.Replicated() && replicas == 0 && needs.SyncReplicas == 0 {
		r.add(Warning, "replicas", "its replicas are down: a failover now loses what has been written since", "start a replica, and fail over only once it has caught up")
	}
	if memory := info.Memory(); memory.Limit > 0 && memory.Over(store.OverdraftPercent) {
		r.add(Danger, "maxmemory", fmt.Sprintf("it uses %s of %s: new jobs wait in NATS, and over %d%% so do running jobs that have much to store",
			info["used_memory_human"], info["maxmemory_human"], store.OverdraftPercent), "raise maxmemory, discard dead letters or cancel jobs")
	} else if memory.Room() <= 0 {
		r.add(Warning, "maxmemory", fmt.Sprintf("it uses %s of %s: over %d%%, new jobs wait in NATS", info["used_memory_human"], info["maxmemory_human"], store.AdmitPercent),
			"raise maxmemory, shorten --retention, discard dead letters or cancel jobs")
	}

	if counted && replicas < needs.SyncReplicas {
		r.add(Danger, "replicas", fmt.Sprintf("it has %d live replicas and the worker waits for %d, so no job can run", replicas, needs.SyncReplicas),
			"add replicas, or lower --sync-replicas")
	}
	if tooOld := info["redis_version"] != "" && !atLeast(info["redis_version"], 7, 2); needs.SyncLog && (tooOld || log == "0") {
		r.add(Danger, "WAITAOF", "the worker waits for an append-only log that this server cannot confirm, so no job can end",
			"use Redis 7.2 or later with appendonly yes, or drop --sync-log")
	}
	return r.findings
}
