package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// A job's history is a ring of records, so that an event costs one small write
// and the oldest are overwritten. What people did goes into a second ring too, so
// that no run of retries pushes it out.
const (
	historySize = 200
	actsSize    = 100
	// MessageBytes is the most that the history keeps of an event's message.
	MessageBytes = 512
)

// historyEntry is {"n": the event's number, "event": the event}.
func historyEntry(n int, e events.Event) []byte {
	entry := strconv.AppendInt(jsonx.Begin(make([]byte, 0, 128)).Key("n"), int64(n), 10)
	return jsonx.Members(AppendEvent(jsonx.Members(entry).Key("event"), e)).End()
}

// Journal adds events to a job's history. It is for the holder of the lease,
// or for an operator while the job is dead: two at once would overwrite each other.
type Journal struct {
	next, nextAct int
	pending       []events.Event
}

// Journal returns a journal that goes on after the stored events.
func (r Records) Journal() (h Journal) {
	h.follow(r)
	return h
}

// Add keeps an event for the next Flush.
func (h *Journal) Add(e events.Event) { h.pending = append(h.pending, e) }

// follow makes the journal go on after the events in r.
func (h *Journal) follow(r Records) {
	for key, raw := range r {
		if strings.HasPrefix(key, prefixHistory+"p") {
			h.nextAct = max(h.nextAct, int(gjson.GetBytes(raw, "act").Int())+1)
		} else if strings.HasPrefix(key, prefixHistory) {
			h.next = max(h.next, int(gjson.GetBytes(raw, "n").Int())+1)
		}
	}
}

var acts = []events.Kind{events.Replayed, events.Resumed, events.Edited, events.Resolved, events.Cancelled, events.Discarded}

// Flush moves the events that are kept into b.
func (h *Journal) Flush(b *Batch) {
	for _, e := range h.pending {
		e.Job, e.Graph, e.Message = "", "", Cut(e.Message, MessageBytes)
		e.At = e.At.UTC().Truncate(time.Millisecond)
		entry := historyEntry(h.next, e)
		if b.put(prefixHistory+strconv.Itoa(h.next%historySize), entry); slices.Contains(acts, e.Kind) {
			b.put(prefixHistory+"p"+strconv.Itoa(h.nextAct%actsSize), fmt.Appendf(nil, `{"act":%d,%s`, h.nextAct, entry[1:]))
			h.nextAct++
		}
		h.next++
	}
	h.pending = h.pending[:0]
}

// Note is a Journal for one use. The events follow any that b holds already.
func (r Records) Note(b *Batch, list ...events.Event) {
	inBatch := Records{}
	inBatch.Apply(*b)
	h := Journal{pending: list}
	h.follow(r)
	h.follow(inBatch)
	h.Flush(b)
}

// History returns the stored events as a JSON list, oldest first, and whether earlier ones have been
// overwritten. Damaged entries are left out: they must not hide the rest from an operator.
func (r Records) History() (list []byte, cut bool) {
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
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.n == b.n })
	list = append(make([]byte, 0, size), '[')
	for i, e := range entries {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, e.event...)
	}
	return append(list, ']'), len(entries) > 0 && entries[len(entries)-1].n >= historySize
}

// MayBeCut reports whether a history that release 1 kept is so long that it has probably lost events.
func MayBeCut(history []events.Event) bool { return len(history) >= historySize }

// Events is History, decoded. It is nil if an event does not decode.
func (r Records) Events() (list []events.Event) {
	if text, _ := r.History(); json.Unmarshal(text, &list) != nil {
		return nil
	}
	return list
}

// HandedBack reports whether the last worker to run the job gave it up before its time.
func (r Records) HandedBack() bool {
	list := r.Events()
	return len(list) > 0 && list[len(list)-1].Kind == events.HandedBack
}
