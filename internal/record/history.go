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

// historyEntry is {"n": the event's number, "event": the event}. It also returns the event's part.
func historyEntry(n int, e *events.Event) (entry, event []byte) {
	start := jsonx.Members(strconv.AppendInt(jsonx.Begin(make([]byte, 0, 112)).Key("n"), int64(n), 10)).Key("event")
	entry = jsonx.Members(AppendEvent(start, *e)).End()
	return entry, entry[len(start) : len(entry)-1]
}

var historyKeys = func() (keys [historySize]string) {
	for i := range keys {
		keys[i] = prefixHistory + strconv.Itoa(i)
	}
	return keys
}()

// Journal adds events to a job's history. It is for the holder of the lease,
// or for an operator while the job is dead: two at once would overwrite each other.
type Journal struct {
	next, nextAct int
	pending       []Record
	// written has the text of its own events, while the ring has them all.
	written [][]byte
}

// Recap is what a final record takes from a job's records. A run that has written them all has it at hand.
type Recap struct {
	History []byte
	Effects []*Effect // in order, and without their results
}

// Whole returns the history as Records.History would, if this journal has written all of it.
func (h *Journal) Whole() (list []byte, whole bool) {
	if len(h.written) != h.next {
		return nil, false
	}
	return joinEvents(h.written), true
}

func joinEvents(texts [][]byte) []byte {
	size := len("[]")
	for _, event := range texts {
		size += len(event) + len(",")
	}
	list := append(make([]byte, 0, size), '[')
	for i, event := range texts {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, event...)
	}
	return append(list, ']')
}

// Journal returns a journal that goes on after the stored events.
func (r Records) Journal() (h Journal) {
	h.follow(r)
	return h
}

// Add keeps an event for the next Flush.
func (h *Journal) Add(e events.Event) {
	e.Job, e.Graph, e.Message = "", "", Cut(e.Message, MessageBytes)
	e.At = e.At.UTC().Truncate(time.Millisecond)
	entry, event := historyEntry(h.next, &e)
	if h.pending = append(h.pending, Record{historyKeys[h.next%historySize], entry}); slices.Contains(acts, e.Kind) {
		h.addAct(entry)
	}
	if h.next++; h.next <= historySize {
		h.written = append(slices.Grow(h.written, 4-min(len(h.written), 4)), event)
	}
}

func (h *Journal) addAct(entry []byte) {
	h.pending = append(h.pending, Record{prefixHistory + "p" + strconv.Itoa(h.nextAct%actsSize), fmt.Appendf(nil, `{"act":%d,%s`, h.nextAct, entry[1:])})
	h.nextAct++
}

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

var acts = []events.Kind{events.Replayed, events.Resumed, events.Edited, events.Resolved, events.Cancelled, events.Discarded, events.Undoing}

// Flush moves the events that are kept into b.
func (h *Journal) Flush(b *Batch) {
	b.Put, h.pending = append(b.Put, h.pending...), h.pending[:0]
}

// Note is a Journal for one use. The events follow any that b holds already.
func (r Records) Note(b *Batch, list ...events.Event) {
	inBatch := Records{}
	inBatch.Apply(*b)
	h := r.Journal()
	h.follow(inBatch)
	for _, e := range list {
		h.Add(e)
	}
	h.Flush(b)
}

// History returns the stored events as a JSON list, oldest first, and whether earlier ones have been
// overwritten. Damaged entries are left out: they must not hide the rest from an operator.
func (r Records) History() (list []byte, cut bool) {
	type entry struct {
		n     int64
		event []byte
	}
	entries := make([]entry, 0, 8)
	for key, raw := range r {
		if !strings.HasPrefix(key, prefixHistory) || !gjson.ValidBytes(raw) {
			continue
		}
		if event := gjson.GetBytes(raw, "event"); event.IsObject() {
			entries = append(entries, entry{gjson.GetBytes(raw, "n").Int(), []byte(event.Raw)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.n, b.n) })
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.n == b.n })
	texts := make([][]byte, len(entries))
	for i, e := range entries {
		texts[i] = e.event
	}
	return joinEvents(texts), len(entries) > 0 && entries[len(entries)-1].n >= historySize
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
