package worker

import (
	"context"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/wire"
)

func (j *job) emit(e events.Event) { j.emitWith(e, nil) }

func (j *job) emitWith(e events.Event, header nats.Header) {
	e.Job, e.Graph = j.stored.ID, j.stored.Graph
	if e.At.IsZero() {
		e.At = j.lease.Now()
	}
	j.measure(e)
	if j.subject == "" {
		j.subject = j.w.handover.EventsOf(e.Graph, e.Job)
	}
	j.w.handover.EmitUnder(j.subject, &e, header)
}

// measure gives an event to the metrics and the trace.
func (j *job) measure(e events.Event) {
	e.Graph = j.stored.Graph
	j.w.metrics.Load().Event(j.envelope.Queue, e)
	tracing.Note(j.span, e)
}

func (j *job) countBill(b graph.Bill) { j.w.metrics.Load().Billed(j.stored.Graph, b) }

// observe gets the engine's events.
func (j *job) observe(e events.Event) {
	w := j.w
	switch e.Kind {
	case events.NodeStarted, events.NodeCompleted, events.EffectSkipped:
		j.logTo(w.log.Debug()).Str("node", e.Node).Msg(string(e.Kind))
		if !w.config.NodeEvents && !w.watched.has(e.Job) {
			j.measure(e)
			return
		}
	case events.Progress:
		if p, is := record.PieceOf(&e); is {
			w.streamed.add(e, p, j.emitWith)
			return
		}
	case events.Retry:
		j.logTo(w.log.Info()).Str("node", e.Node).Int("attempt", e.Attempt).Str("class", string(e.Class)).
			Stringer("wait", e.Wait.Round(time.Millisecond)).Msg("retrying")
	case events.FreshStart:
		j.logTo(w.log.Warn()).Str("node", e.Node).Int("attempt", e.Attempt).Str("class", string(e.Class)).Msg("fresh start")
	case events.EditRefused:
		j.logTo(w.log.Warn()).Str("error", e.Message).Msg("edit refused")
		e.Message = "" // it may quote the state
	}
	j.emit(e)
}

// around gives a try its logger and its span, times it, and logs the raw error, which nothing else holds.
func (j *job) around(ctx context.Context, t *graph.Try) (context.Context, func(error)) {
	counts, logs := j.w.metrics.Load(), j.w.log.GetLevel() != zerolog.Disabled
	if counts == nil && !logs && !j.span.IsRecording() {
		return ctx, func(error) {}
	}
	var began time.Time
	if counts != nil {
		began = time.Now()
	}
	ctx, span := j.traceTry(ctx, t)
	if logs {
		ctx = &tryLogger{Context: ctx, job: j, try: t}
	}
	return ctx, func(err error) {
		defer span.End()
		switch {
		case err == nil && counts == nil:
		case err == nil:
			counts.Tried(t, time.Since(began), "")
		case graph.IsInterrupt(err) || context.Cause(ctx) == errShutdown: //nolint:errorlint // the cause itself
			span.AddEvent("suspended")
		default:
			class := failure.Classify(err).Class
			counts.Tried(t, time.Since(began), class)
			tracing.Fail(span, class)
			if logs {
				zerolog.Ctx(ctx).Warn().Str("class", string(class)).Str("error", record.NewFailure(err, t.Limits.ErrorBytes).Detail).Msg("try failed")
			}
		}
	}
}

// tryLogger answers zerolog.Ctx with a logger that it makes only then, since few tries log.
type tryLogger struct {
	context.Context
	job *job
	try *graph.Try

	once   sync.Once
	logger any
}

// hasLogger recognises zerolog's key, which is private.
var hasLogger = zerolog.New(io.Discard).WithContext(context.Background())

func (l *tryLogger) Value(key any) any {
	if hasLogger.Value(key) == nil {
		return l.Context.Value(key)
	}
	l.once.Do(func() {
		fields := l.job.w.log.With().Str("job", l.try.JobID).Str("graph", l.job.stored.Graph)
		l.logger = new(fields.Str("node", l.try.Node).Int("attempt", l.try.Attempt).Logger())
	})
	return l.logger
}

func (j *job) countAbandoned(delta int) {
	if n := j.w.abandoned.Add(int64(delta)); delta > 0 {
		j.logTo(j.w.log.Error()).Int64("abandoned", n).Msg("a node ignores its context, and was left running")
	}
}

// watchList is the jobs whose node events someone has asked for. The id "" means all.
type watchList struct {
	mu    sync.RWMutex
	until map[string]time.Time
}

const maxWatched = 10_000

func (l *watchList) add(id string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.until == nil {
		l.until = map[string]time.Time{}
	}
	if len(l.until) >= maxWatched {
		maps.DeleteFunc(l.until, func(_ string, until time.Time) bool { return until.Before(now) })
	}
	if len(l.until) >= maxWatched || len(id) > wire.MaxIDBytes {
		id = ""
	}
	l.until[id] = now.Add(wire.WatchFor)
}

func (l *watchList) has(id string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.until) == 0 {
		return false
	}
	now := time.Now()
	return l.until[id].After(now) || l.until[""].After(now)
}
