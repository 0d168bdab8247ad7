package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// A stream has three sources: the job's history, the text that its worker keeps, and the live events. Where a piece of text
// may be missing it asks the worker. When its own connection has broken it closes, and its reader comes back with the last id.

const (
	eventsRoute = "GET /api/v1/job/events"
	eventsType  = "text/event-stream"
	keepAlive   = 15 * time.Second
	// A worker that has the job answers at once. If none has, the text may still be with the last one, or with nobody.
	textWait, spareTextWait = 2 * time.Second, 200 * time.Millisecond
	// backlogBytes is how far a reader may fall behind.
	backlogBytes = 4 << 20
	// rejoinTime is how long after this server a worker may take to be back on NATS.
	rejoinTime = 5 * time.Second
)

// eventStream is one reader's.
type eventStream struct {
	*call
	server *Server
	job    string
	live   *nats.Subscription
	// reconnects is the count of the connection to NATS when the stream began.
	reconnects uint64
	// unsure says that a piece has come since the worker was last asked, and so a later one may be lost.
	unsure bool

	from, at cursor
	told     map[moment]bool
	paused   bool
	wrote    time.Time
}

// outages remembers when a stream first noticed the last reconnect to NATS.
type outages struct {
	mu         sync.Mutex
	reconnects uint64
	noticed    time.Time
}

// over reports whether the workers have had time to come back from the last.
func (o *outages) over(conn *nats.Conn, now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := conn.Stats().Reconnects; n != o.reconnects {
		o.reconnects, o.noticed = n, now
	}
	return conn.IsConnected() && now.Sub(o.noticed) >= rejoinTime
}

// moment is as much of an event as the history keeps exactly.
type moment struct {
	mark uint32
	ms   int64
}

func (s *Server) events(c *call) error {
	id, err := c.id()
	if err != nil {
		return err
	}
	last := cmp.Or(c.request.Header.Get("Last-Event-ID"), c.query.Get("after"))
	from, ok := parseCursor(last)
	if last == endCursor {
		c.w.WriteHeader(http.StatusNoContent) // which keeps a browser from coming back
		return nil
	} else if !ok {
		return badRequest("%.60q is not the id of an event", last)
	}
	st := &eventStream{call: c, server: s, job: id, from: from, at: from, told: map[moment]bool{}, reconnects: s.config.NATS.Stats().Reconnects}
	if st.live, err = s.config.NATS.SubscribeSync(s.operator.Namespace.Event("*", wire.IDToken(id), "*")); err != nil {
		return err
	}
	defer st.live.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	text, errText := st.textSoFar()
	r, err := st.read()
	if err = cmp.Or(errText, err, st.live.SetPendingLimits(-1, backlogBytes)); err != nil {
		return err
	}
	st.write(beginEvents(c.w))
	if first := slices.IndexFunc(r.History, func(e events.Event) bool { return e.By == "" }); r.HistoryCut && first >= 0 && from.ms < r.History[first].At.UnixMilli() {
		st.send(events.Event{Kind: events.HistoryCut, At: r.History[first].At, Graph: r.Graph})
	}
	// The record is read once more after a second, for an event that was published before this began and stored after.
	for ended, first := st.catchUp(r, append(text, st.reports(r)...), nil), true; !ended && st.unbroken(); first = false {
		end, open := st.relay(time.Second)
		if !open {
			break
		} else if end == nil && !first && !st.changed() {
			continue
		} else if r, err = st.read(); err == nil {
			ended = st.catchUp(r, nil, end)
		} else if end != nil {
			break
		}
	}
	return nil
}

// beginEvents sets the headers of a stream, and returns its first lines.
func beginEvents(w http.ResponseWriter) string {
	w.Header().Set("Content-Type", eventsType)
	w.Header().Set("X-Accel-Buffering", "no")
	return "retry: 1000\n\n"
}

func (st *eventStream) unbroken() bool {
	return st.server.config.NATS.Stats().Reconnects == st.reconnects
}

// textSoFar returns the pieces that the reader lacks.
func (st *eventStream) textSoFar() ([]events.Event, error) {
	o, wait := st.server.operator, spareTextWait
	j, err := o.Store.Peek(st.ctx, st.job)
	if errors.Is(err, jobs.ErrUnknown) || err == nil && j.Final != nil && !j.Final.ErasedAt.IsZero() {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if j.Leased {
		wait = textWait
	}
	ctx, cancel := context.WithTimeout(st.ctx, wait)
	defer cancel()
	pieces, err := o.Namespace.TextAfter(ctx, o.Conn, st.job, st.at.text)
	return slices.DeleteFunc(pieces, func(e events.Event) bool { return e.At.Before(j.Enqueued.Add(-time.Second)) }), err // an earlier job's, with this id
}

// read returns the zero record for a job that no worker has seen.
func (st *eventStream) read() (jobs.Record, error) {
	o := st.server.operator
	_ = o.Conn.Publish(o.Namespace.WatchNotice(), []byte(st.job)) // if it is lost, the history has what matters
	ctx, cancel := context.WithTimeout(st.ctx, requestLimit)
	defer cancel()
	r, err := o.Inspect(ctx, st.job)
	if errors.Is(err, jobs.ErrUnknown) {
		return r, nil
	}
	return r, err
}

// changed reports whether the job has ended or paused, and the reader has not been told. It also renews the watch.
func (st *eventStream) changed() bool {
	o := st.server.operator
	_ = o.Conn.Publish(o.Namespace.WatchNotice(), []byte(st.job)) // as above
	j, err := o.Store.Peek(st.ctx, st.job)
	return err == nil && j.Status.Settled() && (j.Status != jobs.Paused || !st.paused)
}

// reports returns the last progress of the job's tasks.
func (st *eventStream) reports(r jobs.Record) (reports []events.Event) {
	for _, w := range r.Waits {
		if e := (events.Event{Kind: events.Progress, At: time.Now().UTC(), Node: w.Node, Data: w.Progress}); e.Data != nil && mark(&e) != st.from.report {
			reports = append(reports, e)
		}
	}
	return reports
}

// catchUp sends what the reader lacks of a record, of some events and of those that have come meanwhile, in the order of their
// times. end is the event of the job's end, if that has come. It reports whether the stream is over.
func (st *eventStream) catchUp(r jobs.Record, batch []events.Event, end *events.Event) (ended bool) {
	var latest time.Time
	for _, e := range r.History {
		if latest = e.At; slices.Contains(kept, e.Kind) && !st.from.covers(&e) {
			batch = append(batch, e)
		}
	}
	for pending, _, _ := st.live.Pending(); pending > 0; pending-- {
		e, follows, err := st.next(st.ctx)
		if err != nil {
			return true
		} else if st.unsure = st.unsure || follows > 0; e.Kind == events.JobEnded {
			end = &e
		} else {
			batch = append(batch, e)
		}
	}
	if st.unsure || st.at.text > 0 && r.Status.Settled() {
		batch = st.withAllText(batch)
	}
	sortEvents(batch)
	if r.Status == jobs.Paused && end == nil {
		batch = st.withPause(batch, r, latest)
	}
	for _, e := range batch {
		e.Graph = cmp.Or(e.Graph, r.Graph)
		st.send(e)
	}
	end = cmp.Or(end, endOf(r))
	if end != nil && !st.server.outages.over(st.server.config.NATS, time.Now()) {
		st.flush()
		return true // without the end, since text may be on its way
	} else if end != nil {
		st.send(*end)
	}
	return !st.flush() || end != nil
}

// withPause adds the event of a job's pause to sorted events, unless the reader has had it or the job has gone on since.
// latest is the time of the history's last event.
func (st *eventStream) withPause(batch []events.Event, r jobs.Record, latest time.Time) []events.Event {
	pause := events.Event{Kind: events.JobPaused, At: latest, Status: string(r.Status)}
	for _, q := range r.Questions {
		if q.AskedAt.After(pause.At) {
			pause.At = q.AskedAt
		}
	}
	if st.from.covers(&pause) {
		st.paused = true
	} else if !slices.ContainsFunc(batch, func(e events.Event) bool { return sortTime(&e).After(sortTime(&pause)) }) {
		return append(batch, pause)
	}
	return batch
}

// endOf returns the event of a job's end, or nil if it has not ended.
func endOf(r jobs.Record) *events.Event {
	if r.Status == "" || r.Status == jobs.Paused || !r.Status.Settled() {
		return nil
	}
	end := &events.Event{Kind: events.JobEnded, At: cmp.Or(r.EndedAt, time.Now().UTC()), Graph: r.Graph, Status: string(r.Status)}
	if r.Status == jobs.Dead && r.Failure != nil {
		end.Node, end.Class, end.Message = r.Failure.Node, r.Failure.Class, r.Failure.Message
	}
	return end
}

// withAllText replaces the pieces among some events by all that the reader lacks, if a worker still has them.
func (st *eventStream) withAllText(batch []events.Event) []events.Event {
	st.unsure = false
	text, _ := st.textSoFar() // without them, the offsets show the gap
	if len(text) == 0 {
		return batch
	}
	return append(text, slices.DeleteFunc(batch, func(e events.Event) bool {
		_, isPiece := record.PieceOf(&e)
		return isPiece && !e.At.After(text[len(text)-1].At)
	})...)
}

func sortEvents(batch []events.Event) {
	slices.SortStableFunc(batch, func(a, b events.Event) int { return sortTime(&a).Compare(sortTime(&b)) })
}

// sortTime puts an event that the history has, to the millisecond, after the pieces of that millisecond.
func sortTime(e *events.Event) time.Time {
	if slices.Contains(kept, e.Kind) {
		return e.At.Truncate(time.Millisecond).Add(time.Millisecond - 1)
	}
	return e.At
}

// next gives the zero event for a message that is none, since any client of NATS may publish there. For follows, see wire.Follows.
func (st *eventStream) next(ctx context.Context) (e events.Event, follows int64, err error) {
	m, err := st.live.NextMsgWithContext(ctx)
	if dropped, _ := st.live.Dropped(); dropped > 0 || !st.unbroken() {
		return e, 0, nats.ErrSlowConsumer
	} else if err != nil || json.Unmarshal(m.Data, &e) != nil {
		return events.Event{}, 0, err
	}
	return e, wire.Follows(m), nil
}

// relay sends live events for a time, or up to the job's end, which it returns.
func (st *eventStream) relay(span time.Duration) (end *events.Event, open bool) {
	ctx, cancel := context.WithTimeout(st.ctx, span)
	defer cancel()
	for {
		e, follows, err := st.next(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			if time.Since(st.wrote) >= keepAlive {
				st.write(":\n\n")
			}
			return nil, st.flush()
		} else if err != nil {
			return nil, false
		} else if e.Kind == events.JobEnded {
			return &e, true
		}
		_, isPiece := record.PieceOf(&e)
		batch := []events.Event{e}
		if follows > st.at.text || st.unsure && slices.Contains(kept, e.Kind) {
			batch = st.withAllText(batch)
		}
		st.unsure = st.unsure || isPiece
		sortEvents(batch)
		for _, e := range batch {
			st.send(e)
		}
		if pending, _, _ := st.live.Pending(); pending == 0 && !st.flush() {
			return nil, false
		}
	}
}

// send leaves out what the reader has had.
func (st *eventStream) send(e events.Event) {
	_, isPiece := record.PieceOf(&e)
	at := moment{mark(&e), e.At.UnixMilli()}
	switch {
	case e.Kind == "", isPiece && e.At.UnixNano() <= st.at.text, e.Kind == events.JobPaused && st.paused:
		return
	case !slices.Contains(kept, e.Kind):
	case st.told[at]:
		return
	default:
		st.told[at], st.paused = true, e.Kind == events.JobPaused
	}
	if e.Job = st.job; st.role != operatorRole {
		e.By = "" // an operator's name and address, or a worker's
	}
	st.at = st.at.after(&e)
	id := st.at.String()
	if e.Kind == events.JobEnded {
		id = endCursor
	}
	st.write(fmt.Sprintf("id: %s\ndata: %s\n\n", id, jsonx.Must(e)))
}

func (st *eventStream) write(text string) {
	renewWriteLimit(st.w)
	_, _ = st.w.Write([]byte(text)) // the next flush fails too
	st.wrote = time.Now()
}

func (st *eventStream) flush() bool {
	renewWriteLimit(st.w)
	return http.NewResponseController(st.w).Flush() == nil
}
