// Package store keeps jobs in Redis: leases, checkpoints, effects and indexes.
//
// Keys are spread over a fixed number of shards, each a hash tag, so that one
// script can change a job and its indexes on Redis Cluster too:
//
//	ns:{shard}:job:ID                   hash: the job's fields, and its records under "."
//	ns:{shard}:done:ID                  string: a finished job's record; expires
//	ns:{shard}:index:QUEUE:STATUS       sorted set of ids, by when the sweep should look
//	ns:{shard}:finished:QUEUE:STATUS    sorted set of ids, by expiry
//	ns:{shard}:enqueued:QUEUE           sorted set of the ids in both, by when they were enqueued
//	ns:{shard}:labels, labels:expiry    sorted sets: see labels.go
//	ns:{0}:rollout:ID, rollouts…        see rollouts.go
//	ns:{0}:lines:…                      the tickets of admitted jobs: see lua/lines.lua
//	ns:{0}:schedule:NAME, schedules…    see schedules.go
//	ns:{shard}:effect:HASH              string: a business key's record
//	ns:{shard}:mail:…                   signals and the waits for them: see lua/mail.lua
//	ns:{shard}:offer…, ns:{0}:tasks…    work for takers: see offers.go
//	ns:{shard}:replicas                 hash: those of the shard's primary; see replicas.go
//	ns:workers, ns:graphs               hashes: live workers and their graphs' shapes; expire
//
// Each change is one script in lua/, and moves.go says which changes of status they allow.
package store

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// shards is part of the stored format: changing it would lose every job.
const shards = 16

// recordPrefix keeps a job's records apart from the fields that the scripts read.
const recordPrefix = "."

// Options configure a Store.
type Options struct {
	// OnOutage, if set, makes calls wait out an outage of Redis until their
	// context ends. It gets each error on the way. Without it, calls fail at once.
	OnOutage func(error)
	// OnReplicaLost, if set, gets the address of each replica that writes no longer wait for.
	OnReplicaLost func(addr string)
	// OnReady, if set, gets each lane in which a change of a ticket has made one ready. It must not block.
	OnReady func(wire.Lane)
	// SyncReplicas is the fewest replicas that must have a write, however long that takes. It counts only
	// with SetsFloor, which also stores it for the stores without, as operators' are.
	SyncReplicas int
	SetsFloor    bool
	// SyncLog makes Sync wait for the append-only log.
	SyncLog bool
}

// Store is a namespace's data in Redis. It is safe for concurrent use.
type Store struct {
	client    redis.UniversalClient
	namespace wire.Namespace
	options   Options
	prefixes  [shards]string
	// cluster is client, if that is one of Redis Cluster.
	cluster *redis.ClusterClient
	// primaries has one for each shard. A server is known by that of its first shard, and the others lie idle.
	primaries [shards]primary
	// casual carries reads, and the writes whose loss mends itself. It waits for no replica.
	casual      batcher
	slotsMatter atomic.Bool // see together
	memory      memory
	shelfKeys   sync.Map // see indexKeys
	listedTasks sync.Map // see listTask
	// trouble is when an exchange last failed or stalled.
	trouble atomic.Pointer[time.Time]
}

// New returns a store. The caller keeps client and closes it.
func New(client redis.UniversalClient, namespace wire.Namespace, o Options) *Store {
	s := &Store{client: client, namespace: namespace, options: o}
	s.cluster, _ = client.(*redis.ClusterClient)
	s.casual = batcher{store: s, open: map[group]*call{}}
	for i := range s.prefixes {
		s.prefixes[i] = string(namespace) + ":{" + strconv.Itoa(i) + "}:"
		p := &s.primaries[i]
		p.store, p.prefix, p.batcher = s, s.prefixes[i], batcher{store: s, primary: p, open: map[group]*call{}}
	}
	return s
}

// Now is the time on Redis's clock, by which workers go.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return now, fmt.Errorf("redis: %w", err)
	}
	return now, nil
}

// prefix starts every key of the id's shard. Redis takes the first pair of
// braces as the tag, so braces in an id that follows are only text.
func (s *Store) prefix(id string) string { return s.prefixes[crc32.ChecksumIEEE([]byte(id))%shards] }

// keys returns the keys of the job while it is unfinished, and once it has finished.
func (s *Store) keys(id string) []string { return new(keysIn(s.prefix(id), id))[:] }

func keysIn(prefix, id string) [2]string {
	both := prefix + "job:" + id + prefix + "done:" + id // one allocation
	return [2]string{both[:len(both)/2], both[len(both)/2:]}
}

// withIndexes returns a shard's six indexes of a queue, as lua/common.lua takes them, and then more keys.
func withIndexes(prefix, queue string, more ...string) []string {
	keys, index := make([]string, 0, 6+len(more)), prefix+"index:"+queue+":"
	return append(append(keys, index+"queued", index+"running", index+"waiting", index+"paused", index+"dead", index+"ending"), more...)
}

func finishedIndex(prefix, queue string, status jobs.Status) string {
	return prefix + "finished:" + queue + ":" + string(status)
}

// appendBatch adds a batch to a script's arguments. More fields and values may follow it.
func appendBatch(args []any, b record.Batch) []any {
	args = append(args, len(b.Delete))
	for _, key := range b.Delete {
		args = append(args, recordPrefix+key)
	}
	for _, put := range b.Put {
		args = append(args, recordPrefix+put.Key, put.Value)
	}
	return args
}

// millis is a time as the scripts take it: 0 for none, and rounded up so that no wait is cut short.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(t.Add(time.Millisecond-1).UnixMilli(), 1)
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
