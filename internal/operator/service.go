package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

const (
	answerLimit     = 5 * time.Second
	answersAtOnce   = 64
	producerOverBus = "a producer"
)

// ServeProducers serves the producers' API over NATS until the service is stopped.
// report gets the errors that producers are not told in full.
func (c *Client) ServeProducers(report func(error)) (micro.Service, error) {
	service, err := micro.AddService(c.Conn, micro.Config{
		Name: string(c.Namespace), Version: "1.0.0", Description: "Cairn jobs: get, cancel, resume",
	})
	if err != nil {
		return nil, err
	}
	slots := make(chan struct{}, answersAtOnce)
	for verb, do := range map[string]func(context.Context, wire.Request) (jobs.Record, error){
		"get": func(ctx context.Context, r wire.Request) (jobs.Record, error) { return c.Get(ctx, r.ID) },
		"cancel": func(ctx context.Context, r wire.Request) (jobs.Record, error) {
			return c.Cancel(ctx, r.ID, producerOverBus)
		},
		"resume": func(ctx context.Context, r wire.Request) (jobs.Record, error) {
			return c.Resume(ctx, r.ID, Resumption{Question: r.Question, Answer: r.Answer, By: producerOverBus})
		},
	} {
		// micro calls a handler serially, and its Request is not safe to keep, so the reply is published apart.
		handler := micro.HandlerFunc(func(request micro.Request) {
			body, inbox := request.Data(), request.Reply()
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				reply := c.answer(body, do, report)
				reply.Subject = inbox
				_ = c.Conn.PublishMsg(reply) // the caller times out and asks again
			}()
		})
		if err := service.AddEndpoint(verb, handler, micro.WithEndpointSubject(c.Namespace.API(verb))); err != nil {
			return nil, errors.Join(err, service.Stop())
		}
	}
	return service, nil
}

func (c *Client) answer(body []byte, do func(context.Context, wire.Request) (jobs.Record, error), report func(error)) *nats.Msg {
	var request wire.Request
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // a misspelt or operator-only field must not be dropped in silence
	if err := decoder.Decode(&request); err != nil {
		return errorReply(wire.CodeBadRequest, `send {"id": "..."}: `+err.Error())
	}
	if err := wire.CheckID(request.ID); err != nil {
		return errorReply(wire.CodeBadRequest, err.Error())
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	job, err := do(ctx, request)
	if err == nil {
		if body, err = c.EncodeReply(job); err == nil {
			return &nats.Msg{Data: body}
		}
	}
	for sentinel, code := range map[error]string{
		jobs.ErrUnknown: wire.CodeUnknown, jobs.ErrRefused: wire.CodeRefused,
		jobs.ErrInvalid: wire.CodeBadRequest, handover.ErrReplyTooLarge: wire.CodeTooLarge,
	} {
		if errors.Is(err, sentinel) {
			return errorReply(code, err.Error())
		}
	}
	report(err)
	return errorReply(wire.CodeUnavailable, "the job's record cannot be reached just now; try again")
}

func errorReply(code, message string) *nats.Msg {
	return &nats.Msg{
		Header: nats.Header{micro.ErrorHeader: {message}, micro.ErrorCodeHeader: {code}},
		Data:   jsonx.Must(wire.ErrorReply{Message: message, Code: code}),
	}
}
