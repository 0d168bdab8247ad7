package takers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// mostRequests bounds those of one verb that a process has under way. Most takes only wait.
const mostRequests = 4096

// ServeNATS answers takers until stop is called. That ends the takes that wait, and returns once every request has its answer.
func (s *Service) ServeNATS() (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var subscriptions []*nats.Subscription
	var answering sync.WaitGroup
	stop = func() {
		for _, subscription := range subscriptions {
			_ = subscription.Drain() // fails only on a closed connection, which ends it too
		}
		cancel()
		answering.Wait()
	}
	for verb, answer := range map[string]func(*nats.Msg) error{
		"take": func(m *nats.Msg) error { return s.takeOverNATS(ctx, m) },
		"beat": func(m *nats.Msg) error {
			return respond(m, func(r BeatRequest) (any, error) { return s.Beat(ctx, r, store.NATS) })
		},
		"finish": func(m *nats.Msg) error {
			return respond(m, func(r FinishRequest) (any, error) { return struct{}{}, s.Finish(ctx, r) })
		},
	} {
		slots := make(chan struct{}, mostRequests)
		subscription, err := s.client.Conn.QueueSubscribe(s.client.Namespace.TaskAPI(verb), micro.DefaultQueueGroup, func(m *nats.Msg) {
			if !s.client.Namespace.IsInbox(m.Reply) {
				s.report(fmt.Errorf("a request on %s was ignored: its reply subject %.60q is not under _INBOX", m.Subject, m.Reply))
				return
			}
			slots <- struct{}{}
			answering.Go(func() {
				defer func() { <-slots }()
				s.explain(m, answer(m))
			})
		})
		if err != nil {
			stop()
			return nil, fmt.Errorf("serving %s: %w", s.client.Namespace.TaskAPI(verb), err)
		}
		subscriptions = append(subscriptions, subscription)
		answering.Add(1)
		subscription.SetClosedHandler(func(string) { answering.Done() })
	}
	return stop, nil
}

// respond sends what do returns. It sends nothing for nil.
func respond[R any](m *nats.Msg, do func(R) (any, error)) error {
	var request R
	if err := jsonx.DecodeRequest(m.Data, &request); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	reply, err := do(request)
	if err == nil && reply != nil {
		_ = m.Respond(jsonx.Must(reply)) // the taker times out and asks again
	}
	return err
}

// takeOverNATS answers with a request of its own, since only so does the server say that the taker has gone while it waited.
func (s *Service) takeOverNATS(ctx context.Context, m *nats.Msg) error {
	return respond(m, func(r TakeRequest) (any, error) {
		if s.witness.thawing() {
			return Items{Items: []Item{}}, nil
		}
		got, err := s.Take(ctx, r, store.NATS)
		if len(got.Items) == 0 {
			return got, err
		}
		sent, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		if _, err := s.client.Conn.RequestWithContext(sent, m.Reply, jsonx.Must(got)); errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrMaxPayload) {
			s.GiveBack(ctx, got.Items...)
		}
		return nil, nil
	})
}

func (s *Service) explain(m *nats.Msg, err error) {
	if err == nil {
		return
	}
	refusal, told := errors.AsType[*Refusal](err)
	if !told {
		s.report(err)
		refusal = &Refusal{http.StatusServiceUnavailable, "Redis cannot be reached just now; try again"}
	}
	_ = m.RespondMsg(wire.ErrorReply{Message: refusal.Message, Code: strconv.Itoa(refusal.Status)}.Msg()) // as above
}
