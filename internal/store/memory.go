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
	// OverdraftPercent is how far past maxmemory a job that has begun goes on, since that is how memory comes free.
	// Beyond it, so that Redis is not killed for it, only steps of up to smallWrite bytes do.
	// So that jobs do not all wait for each other, one of each worker's may go on to lastPercent.
	OverdraftPercent = 125
	lastPercent      = 175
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

	mu       sync.Mutex
	read     time.Time
	byShard  [shards]Memory
	fullest  Memory
	favoured *Lease // which may go on to lastPercent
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

// mayOverdraw reports whether a lease may make a large write to a Redis that is over its limit.
func (s *Store) mayOverdraw(ctx context.Context, l *Lease, size int) bool {
	s.Memory(ctx)
	m := &s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fullest.Over(OverdraftPercent) {
		if m.favoured == nil || m.favoured.ended.Load() || m.favoured.lapsed() {
			m.favoured = l
		}
		if m.favoured != l || m.fullest.Over(lastPercent) {
			return false
		}
	}
	m.fullest.Used += int64(size) // others may ask before the next reading
	return true
}

// Over reports whether a percentage of the limit is in use, or the limit is not known.
func (m Memory) Over(percent int64) bool { return m.Used >= m.Limit/100*percent }

// outOfMemory knows the refusal of a script, whose place in the text depends on the server's version.
func outOfMemory(err error) bool {
	return strings.Contains(err.Error(), "OOM command not allowed")
}
