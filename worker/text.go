package worker

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// A job's text is kept for keepText after its last piece, unless all jobs' is over mostText.
	keepText = 2 * time.Minute
	mostText = 32 << 20
	// pieceBytes is what a piece costs beside its text. joinedText is where pieces stop being joined into one event.
	pieceBytes = 96
	joinedText = 16 << 10
)

// streamed has the text that this worker's jobs have lately streamed, for a watcher that joins late or comes back.
type streamed struct {
	mu    sync.Mutex
	jobs  map[string]*jobText
	bytes int
}

type jobText struct {
	graph  string
	pieces []piece
	bytes  int
	added  time.Time
}

type piece struct {
	events.Piece
	at      time.Time
	node    string
	attempt int
}

// add keeps an event's piece, and has publish send it. A watcher tells by their times which pieces it has, so those rise, and go out in order.
func (s *streamed) add(e events.Event, p events.Piece, publish func(events.Event, nats.Header)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var header nats.Header
	t := s.jobs[e.Job]
	if t == nil {
		if t = (&jobText{graph: e.Graph}); s.jobs == nil {
			s.jobs = map[string]*jobText{}
			time.AfterFunc(keepText/4, s.expire)
		}
		s.jobs[e.Job] = t
	} else {
		last := t.pieces[len(t.pieces)-1].at
		if header = wire.PieceAfter(last); !e.At.Round(0).After(last) {
			e.At = last.Add(time.Nanosecond)
		}
	}
	t.pieces, t.added = append(t.pieces, piece{p, e.At.Round(0), e.Node, e.Attempt}), time.Now()
	if t.bytes, s.bytes = t.bytes+pieceBytes+len(p.Text), s.bytes+pieceBytes+len(p.Text); s.bytes > mostText {
		oldest := slices.SortedFunc(maps.Keys(s.jobs), func(a, b string) int { return s.jobs[a].added.Compare(s.jobs[b].added) })
		for ; s.bytes > mostText*3/4; oldest = oldest[1:] {
			s.drop(oldest[0])
		}
	}
	publish(e, header)
}

func (s *streamed) drop(id string) {
	s.bytes -= s.jobs[id].bytes
	delete(s.jobs, id)
}

func (s *streamed) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, t := range s.jobs {
		if time.Since(t.added) > keepText {
			s.drop(id)
		}
	}
	if len(s.jobs) == 0 {
		s.jobs = nil
	} else {
		time.AfterFunc(keepText/4, s.expire)
	}
}

// after returns a job's pieces since a time, with neighbours joined, and whether it has any at all.
func (s *streamed) after(id string, since time.Time) (joined []events.Event, has bool) {
	s.mu.Lock()
	t := s.jobs[id]
	if t == nil {
		s.mu.Unlock()
		return nil, false
	}
	rest := t.pieces // none of these is ever changed
	s.mu.Unlock()
	for len(rest) > 0 && !rest[0].at.After(since) {
		rest = rest[1:]
	}
	for len(rest) > 0 {
		var text strings.Builder
		first := rest[0]
		for ; len(rest) > 0 && text.Len() < joinedText; rest = rest[1:] {
			next := rest[0]
			if next.node != first.node || next.attempt != first.attempt || next.Turn != first.Turn || next.Offset != first.Offset+text.Len() {
				break
			}
			text.WriteString(next.Text)
			first.at = next.at
		}
		first.Text = text.String()
		joined = append(joined, events.Event{Kind: events.Progress, At: first.at, Job: id, Graph: t.graph, Node: first.node, Attempt: first.attempt, Data: jsonx.Must(first.Piece)})
	}
	return joined, true
}

// noticeWatch takes a watch notice, and answers it if it asks for text.
func (w *Worker) noticeWatch(notice *nats.Msg) {
	id := string(notice.Data)
	w.watched.add(id, time.Now())
	since, asks := w.handover.Namespace.TextWanted(notice)
	if !asks {
		return
	}
	pieces, has := w.streamed.after(id, since)
	if !has && !slices.ContainsFunc(w.held.all(), func(j *job) bool { return j.envelope.ID == id }) {
		return
	}
	// If these are lost, the watcher goes on without them.
	for _, e := range pieces {
		_ = notice.Respond(record.AppendEvent(nil, e))
	}
	_ = notice.Respond(nil)
}
