package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// A job's history is a ring of records, so that an event costs one small write
// and the oldest are overwritten.
const (
	historySize  = 200
	historyBytes = 512 // of one message
)

// historyEntry is {"n": the event's number, "event": the event}.
func historyEntry(n int, e events.Event) []byte {
	entry := strconv.AppendInt(jsonx.Begin(make([]byte, 0, 128)).Key("n"), int64(n), 10)
	return jsonx.Members(AppendEvent(jsonx.Members(entry).Key("event"), e)).End()
}

type history struct {
	next    int
	pending []events.Event
}

func nextHistory(r Records) int {
	next := 0
	for key, raw := range r {
		if strings.HasPrefix(key, prefixHistory) {
			next = max(next, int(gjson.GetBytes(raw, "n").Int())+1)
		}
	}
	return next
}

func (h *history) flush(b *Batch) {
	for _, e := range h.pending {
		e.Job, e.Graph, e.Message = "", "", cut(e.Message, historyBytes)
		e.At = e.At.UTC().Truncate(time.Millisecond)
		b.put(prefixHistory+strconv.Itoa(h.next%historySize), historyEntry(h.next, e))
		h.next++
	}
	h.pending = h.pending[:0]
}

// Note adds events to the history, after any that b holds already. It is for
// the holder of the lease, or for an operator while the job is dead.
func (r Records) Note(b *Batch, list ...events.Event) {
	inBatch := Records{}
	inBatch.Apply(*b)
	h := history{next: max(nextHistory(r), nextHistory(inBatch)), pending: list}
	h.flush(b)
}

// History returns the stored events as a JSON list, oldest first. Damaged
// entries are left out: they must not hide the rest from an operator.
func (r Records) History() []byte {
	type entry struct {
		n     int64
		event string
	}
	entries, size := make([]entry, 0, 8), len("[]")
	for key, raw := range r {
		if !strings.HasPrefix(key, prefixHistory) || !gjson.ValidBytes(raw) {
			continue
		}
		text := string(raw)
		if event := gjson.Get(text, "event"); event.IsObject() {
			entries, size = append(entries, entry{gjson.Get(text, "n").Int(), event.Raw}), size+len(event.Raw)+1
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.n, b.n) })
	list := append(make([]byte, 0, size), '[')
	for i, e := range entries {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, e.event...)
	}
	return append(list, ']')
}

// emit tells the observer.
func (r *run) emit(e events.Event) {
	if r.Observe == nil {
		return
	}
	e.Job, e.Graph = r.job.ID, r.graph.Name
	if e.At.IsZero() {
		e.At = r.Now()
	}
	r.Observe(e)
}

// note tells the observer, and keeps the event for the next commit.
func (r *run) note(e events.Event) {
	if e.At.IsZero() {
		e.At = r.Now()
	}
	r.mu.Lock()
	r.history.pending = append(r.history.pending, e)
	r.mu.Unlock()
	r.emit(e)
}
