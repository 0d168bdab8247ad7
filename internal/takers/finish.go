package takers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// messageBytes is more than a job keeps of an error, which it cuts once it has hidden its secrets.
const messageBytes = 64 << 10

// FinishRequest is the body of a finish. Its JSON must be compact.
type FinishRequest struct {
	Token     string          `json:"token"`
	Result    json.RawMessage `json:"result"`
	Error     *Error          `json:"error"`
	Unstarted bool            `json:"unstarted"`
	Progress  json.RawMessage `json:"progress"`
}

// Error is how a function failed.
type Error struct {
	Class        string  `json:"class"`
	Message      string  `json:"message"`
	RetryAfterMS float64 `json:"retry_after_ms"`
	Outcome      string  `json:"outcome"`
}

var outcomes = map[string]failure.Outcome{"": failure.ByClass, "did_not_happen": failure.DidNotHappen, "may_have_happened": failure.MayHaveHappened}

func (e *Error) check() (t record.TakerError, err error) {
	t.Class, t.Message = cmp.Or(failure.Class(e.Class), failure.Unclassified), record.Cut(e.Message, messageBytes)
	t.RetryAfter = time.Duration(min(e.RetryAfterMS, float64(span.LongestHint.Milliseconds())) * float64(time.Millisecond))
	var known bool
	if allowed := graph.ProvidersClasses(); !slices.Contains(allowed, string(t.Class)) {
		return t, refuse(http.StatusBadRequest, "the error's class is %.40q; use one of %s", e.Class, strings.Join(allowed, ", "))
	} else if t.Outcome, known = outcomes[e.Outcome]; !known {
		return t, refuse(http.StatusBadRequest, "the error's outcome is %.40q; use did_not_happen or may_have_happened", e.Outcome)
	} else if e.RetryAfterMS < 0 {
		return t, refuse(http.StatusBadRequest, "retry_after_ms is negative")
	}
	return t, nil
}

func (r *FinishRequest) kind() (record.EndKind, error) {
	onlyNull := r.Result == nil || string(r.Result) == "null" // as a struct with both fields is often encoded
	switch {
	case r.Unstarted && r.Error == nil && onlyNull:
		return store.Unstarted, nil
	case r.Error != nil && !r.Unstarted && onlyNull:
		return record.EndError, nil
	case r.Result != nil && r.Error == nil && !r.Unstarted:
		return record.EndResult, nil
	}
	return "", refuse(http.StatusBadRequest, `send exactly one of "result", "error" and "unstarted"; a result may be null`)
}

// ResultLimit is the most bytes that the result under a token may have. It is the default if the token leads nowhere.
func (s *Service) ResultLimit(ctx context.Context, token string) int {
	if t, err := parseToken(token); err == nil {
		if o, err := s.client.Store.ReadOffer(ctx, t.OfferRef, false); err == nil && o.Secret == t.secret && o.Bytes > 0 {
			return o.Bytes
		}
	}
	return graph.DefaultLimits().StateBytes
}

// Finish ends a take. After a refusal other than 409, the task is still the taker's.
func (s *Service) Finish(ctx context.Context, r FinishRequest) error {
	t, err := parseToken(r.Token)
	if err != nil {
		return err
	}
	kind, err := r.kind()
	if err != nil {
		return err
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	progress, _ := checkProgress(r.Progress) // no outcome is refused for its sake
	o, err := s.client.Store.ReadOffer(ctx, t.OfferRef, progress != nil)
	if err != nil {
		return err
	}
	var outcome json.RawMessage
	if o.Taken && o.Secret == t.secret {
		if outcome, err = s.weigh(ctx, o, kind, &r); err != nil {
			return err
		}
		// Before the job can go on, so that watchers get it in order.
		if progress != nil && string(progress) != string(o.Progress) {
			s.emit(o, events.Event{Kind: events.Progress, Data: o.Shown(progress)})
		}
	} else if o.Kind == record.EndLeft && o.Secret == t.secret {
		s.letGo(ctx, o, t.secret, errStopped)
	}
	verdict, err := s.client.Store.FinishOffer(ctx, t.OfferRef, t.secret, kind, outcome, progress)
	switch verdict {
	case store.OfferEnded:
		s.ended(ctx, o)
	case store.OfferReady:
		s.letGo(ctx, o, t.secret, graph.ErrUnused)
		s.client.NoticeOffer(t.Name)
	case store.OfferBegun:
		return refuse(http.StatusBadRequest, "the task has had a beat, so it has started; finish it with a result or an error")
	case store.OfferNoRoom:
		return refuse(http.StatusServiceUnavailable, "Redis is over maxmemory, and has no room for a result of %d bytes; keep beating, and try again", len(outcome))
	case store.OfferUnread: // the read found it ended, on a primary whose last writes the next one lacks
		return refuse(http.StatusServiceUnavailable, "Redis has failed over; try again")
	case store.OfferStale:
		return refuse(http.StatusConflict, "the task is no longer this taker's: it was cancelled, timed out or missed its beats for a lease")
	}
	return err
}

// errStopped has no class, and so says nothing about a dependency. Otherwise a wave of cancels would open its breaker.
var errStopped = errors.New("the taker was told to stop")

// weigh checks an outcome, tells the task's dependency of it, and returns it as it is stored.
func (s *Service) weigh(ctx context.Context, o *store.Offer, kind record.EndKind, r *FinishRequest) (json.RawMessage, error) {
	switch {
	case kind == store.Unstarted:
		return nil, nil
	case kind == record.EndError:
		failed, err := r.Error.check()
		if err != nil {
			return nil, err
		}
		if o.Verdict == store.OfferStop {
			s.letGo(ctx, o, o.Secret, errStopped)
		} else {
			failed.Outage, failed.Probed = s.letGo(ctx, o, o.Secret, failed.Err(o.Name, time.Now()))
		}
		return jsonx.Must(failed), nil
	case len(r.Result) > o.Bytes:
		return nil, refuse(http.StatusRequestEntityTooLarge, "the result is %d bytes; the limit is %d", len(r.Result), o.Bytes)
	}
	if err := jsonx.CheckNesting(r.Result, o.Nesting); err != nil {
		return nil, refuse(http.StatusBadRequest, "the result is %v", err)
	}
	s.letGo(ctx, o, o.Secret, nil)
	return r.Result, nil
}
