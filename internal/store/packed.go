package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairn/cairn/internal/record"
)

// Most jobs run to their end under their first lease, and nobody else reads what they store. Redis spends its time on a
// script's arguments and a hash's fields, so such a job is stored packed: one field, an entry, for what it was created
// with, and one for each commit. Any script that needs more than its status first unpacks it, for good.
//
// An entry is named after the lease and the commit's number. So if the last entry is there, the lease is the job's, no
// commit has been lost, and nobody has cancelled or changed it. If it is not, the ordinary commit finds out why.
//
// The first entry has a line each for graph, seq, carrier, version and meta, and then the input. The others have
// two lines for each record: its field, and its value or nothing.
const (
	mostPackedInput = 16 << 10
	mostEntries     = 64 // which bounds the time that unpacking holds Redis up
)

// packing is a lease's part in that.
type packing struct {
	packed atomic.Bool
	// mu is held while an entry is on its way. A write that finds it held goes the ordinary way, since it need not wait there.
	mu      sync.Mutex
	effects []record.Record // as they were last stored
	// These serve entry after entry. Once one has failed, the batcher may still hold them, and no other follows.
	entry  []byte
	member member
}

func firstEntry(d *Delivery, meta *Meta) []byte {
	entry := make([]byte, 0, 96+len(d.Graph)+len(d.AckSubject)+len(d.Input))
	entry = append(append(entry, d.Graph...), '\n')
	entry = append(strconv.AppendUint(entry, d.Sequence, 10), '\n')
	entry = append(append(entry, d.carrier()...), '\n')
	entry = append(strconv.AppendInt(entry, int64(d.Version), 10), '\n')
	return append(append(meta.appendTo(entry), '\n'), d.Input...)
}

// entryOf returns a batch as an entry, or nil if it cannot be one.
func entryOf(buffer []byte, b record.Batch) []byte {
	size := 0
	for _, key := range b.Delete {
		if size += len(key) + len(recordPrefix+"\n\n"); strings.Contains(key, "\n") {
			return nil
		}
	}
	for _, put := range b.Put {
		size += len(put.Key) + len(put.Value) + len(recordPrefix+"\n\n")
		searched := put.Key == record.KeyAsked || put.Key == record.KeyHeldBack // with no script, which could unpack them
		if searched || size > smallWrite || len(put.Value) == 0 || strings.Contains(put.Key, "\n") || bytes.IndexByte(put.Value, '\n') >= 0 {
			return nil
		}
	}
	entry := slices.Grow(buffer[:0], max(size, 1))
	for _, key := range b.Delete {
		entry = append(append(append(entry, recordPrefix...), key...), "\n\n"...)
	}
	for _, put := range b.Put {
		entry = append(append(append(entry, recordPrefix...), put.Key...), '\n')
		entry = append(append(entry, put.Value...), '\n')
	}
	return entry
}

// together names the shard whose group a shard's entries join. On one Redis they all join one, since a script's start
// costs more than an entry. A proxy may look like one Redis and have slots all the same; it shows that by refusing.
func (s *Store) together(prefix string) string {
	if s.cluster != nil || s.slotsMatter.Load() {
		return prefix
	}
	return s.prefixes[0]
}

// pack stores a batch as an entry, and reports whether it did. replaces, if set, must be the stored value of an effect.
func (l *Lease) pack(ctx context.Context, b record.Batch, replaces []byte) (stored bool, err error) {
	if !l.packed.Load() || !l.mu.TryLock() {
		l.packed.Store(false)
		return false, nil
	}
	defer l.mu.Unlock()
	defer func() {
		if !stored {
			l.packed.Store(false)
		}
	}()
	entry := entryOf(l.entry, b)
	if entry == nil || replaces != nil && !slices.ContainsFunc(l.effects, func(e record.Record) bool { return bytes.Equal(e.Value, replaces) }) {
		return false, nil
	}
	n := l.commits.Add(1)
	if n > mostEntries {
		return false, nil
	}
	m := &l.member
	l.entry, m.keys, m.size = entry, l.keys[:1], len(entry)
	m.args = append(m.room[:0], l.token+strconv.FormatInt(n-1, 10), l.token+strconv.FormatInt(n, 10), entry)
	added, err := runGrouped[int64](ctx, l.store, group{script: packScript, prefix: l.store.together(l.prefix)}, m)
	if errors.Is(err, ErrScript) {
		l.store.slotsMatter.Store(true)
		return false, nil
	} else if added == 0 {
		return false, err
	}
	l.confirm(n)
	for _, put := range b.Put {
		if record.IsEffect(put.Key) {
			l.effects = append(slices.DeleteFunc(l.effects, func(e record.Record) bool { return e.Key == put.Key }), put)
		}
	}
	return true, nil
}
