package store

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// AdmitPercent is the share of maxmemory up to which workers take new jobs. The rest is for those that have begun.
	AdmitPercent = 80
	// Past maxmemory, a job that has begun goes on, since that is how memory comes free. Past
	// overdraftPercent, so that Redis is not killed for it, only its steps of up to smallWrite bytes do.
	overdraftPercent = 125
	smallWrite       = 4 << 10
	// memoryFresh is how long a reading serves while little is written.
	memoryFresh = time.Second
)

// Memory is a server's bytes in use, and its maxmemory, which is 0 if it has none or does not say.
type Memory struct{ Used, Limit int64 }

// Memory leaves out what Redis does not count against its limit.
func (i Info) Memory() Memory {
	return Memory{Used: i.Number("used_memory") - i.Number("mem_not_counted_for_evict"), Limit: i.Number("maxmemory")}
}

// Room is how many more bytes new jobs may take. It can be negative.
func (m Memory) Room() int64 {
	if m.Limit == 0 {
		return math.MaxInt64
	}
	return m.Limit/100*AdmitPercent - m.Used
}

// memory is the last reading of each primary.
type memory struct {
	written atomic.Int64 // bytes sent since

	mu      sync.Mutex
	read    time.Time
	byShard [shards]Memory
	fullest Memory
}

// Memory returns the reading of the primary with the least room. It asks again
// if that is old, or if enough has been written since to matter.
func (s *Store) Memory(ctx context.Context) Memory {
	m := &s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.read) < memoryFresh && m.written.Load() <= max(m.fullest.Room(), 0)/8 {
		return m.fullest
	}
	m.written.Store(0)
	ctx, cancel := context.WithTimeout(ctx, stall)
	defer cancel()
	// A primary that does not answer keeps its last reading. The writes to it report the outage.
	_ = s.eachPrimary(ctx, func(p *primary, client redis.UniversalClient) error {
		info, err := ReadInfo(client.Info(ctx, "memory"))
		if err == nil {
			m.byShard[slices.Index(s.prefixes[:], p.prefix)] = info.Memory()
		}
		return err
	})
	m.read, m.fullest = time.Now(), Memory{}
	for shard, prefix := range s.prefixes {
		if b, err := s.batcherOf(ctx, prefix); err == nil && b.primary == &s.primaries[shard] && m.byShard[shard].Room() < m.fullest.Room() {
			m.fullest = m.byShard[shard]
		}
	}
	return m.fullest
}

func (s *Store) mayOverdraw(ctx context.Context) bool {
	m := s.Memory(ctx)
	return m.Used < m.Limit/100*overdraftPercent
}

// outOfMemory knows the refusal of a script, whose place in the text depends on the server's version.
func outOfMemory(err error) bool {
	return strings.Contains(err.Error(), "OOM command not allowed")
}
