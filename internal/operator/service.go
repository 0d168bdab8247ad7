package operator

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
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

// ServeProducers serves the producers' API over NATS until stop is called. report gets the errors that
// producers are not told in full. It speaks the protocol of package micro itself, since that answers to any subject.
func (c *Client) ServeProducers(report func(error)) (stop func(), err error) {
	var subscriptions []*nats.Subscription
	stop = func() {
		for _, s := range subscriptions {
			_ = s.Drain() // fails only on a closed connection, which has no subscriptions left
		}
	}
	slots := make(chan struct{}, answersAtOnce)
	serve := func(subject, queue string, answer func(body []byte) *nats.Msg) {
		s, failed := c.Conn.QueueSubscribe(subject, queue, func(request *nats.Msg) {
			if request.Reply != "" && !c.Namespace.IsInbox(request.Reply) {
				report(fmt.Errorf("a request on %s was ignored: its reply subject %.60q is not under _INBOX", subject, request.Reply))
				return
			}
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				_ = request.RespondMsg(answer(request.Data)) // the caller times out and asks again
			}()
		})
		if err = cmp.Or(err, failed); failed == nil {
			subscriptions = append(subscriptions, s)
		}
	}
	info := micro.Info{
		ServiceIdentity: micro.ServiceIdentity{Name: string(c.Namespace), ID: rand.Text(), Version: "1.0.0", Metadata: map[string]string{}},
		Type:            micro.InfoResponseType, Description: "Cairn jobs: get, cancel, resume",
	}
	for verb, do := range c.verbs() {
		serve(c.Namespace.API(verb), micro.DefaultQueueGroup, func(body []byte) *nats.Msg { return c.answer(verb, body, do, report) })
		info.Endpoints = append(info.Endpoints, micro.EndpointInfo{Name: verb, Subject: c.Namespace.API(verb), QueueGroup: micro.DefaultQueueGroup})
	}
	for subject, body := range discovery(info) {
		serve(subject, "", func([]byte) *nats.Msg { return &nats.Msg{Data: body} })
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (c *Client) verbs() map[string]func(context.Context, wire.Request) (jobs.Record, error) {
	view := func(ctx context.Context, id string) (jobs.Record, error) {
		return c.ProducersView(ctx, id, c.ReplyRoom())
	}
	return map[string]func(context.Context, wire.Request) (jobs.Record, error){
		"get": func(ctx context.Context, r wire.Request) (jobs.Record, error) {
			return view(ctx, r.ID)
		},
		"cancel": func(ctx context.Context, r wire.Request) (jobs.Record, error) {
			return c.CancelAnd(ctx, r.ID, producerOverBus, view)
		},
		"resume": func(ctx context.Context, r wire.Request) (jobs.Record, error) {
			return c.ResumeAnd(ctx, r.ID, Resumption{Question: r.Question, Answer: r.Answer, By: producerOverBus}, view)
		},
	}
}

// discovery returns, by subject, the answers that let NATS's tools list the service.
func discovery(info micro.Info) map[string][]byte {
	ping := micro.Ping{ServiceIdentity: info.ServiceIdentity, Type: micro.PingResponseType}
	answers := map[string][]byte{}
	for verb, body := range map[micro.Verb][]byte{micro.PingVerb: jsonx.Must(ping), micro.InfoVerb: jsonx.Must(info)} {
		for _, asked := range [][2]string{{}, {info.Name}, {info.Name, info.ID}} {
			subject, _ := micro.ControlSubject(verb, asked[0], asked[1]) // fails only for an id without a name
			answers[subject] = body
		}
	}
	return answers
}

func (c *Client) answer(verb string, body []byte, do func(context.Context, wire.Request) (jobs.Record, error), report func(error)) *nats.Msg {
	var request wire.Request
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // a misspelt or operator-only field must not be dropped in silence
	if err := decoder.Decode(&request); err != nil {
		return errorReply(wire.CodeBadRequest, `send {"id": "..."}: `+err.Error())
	}
	if err := wire.CheckID(request.ID); err != nil {
		return errorReply(wire.CodeBadRequest, err.Error())
	}
	if from := request.OutputFrom; from != nil && (*from < 0 || verb != "get") {
		return errorReply(wire.CodeBadRequest, "output_from is an offset in bytes, and only get takes it")
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	var job jobs.Record
	var err error
	if request.OutputFrom != nil {
		body, err = c.EncodeOutputPart(ctx, request.ID, *request.OutputFrom)
	} else if job, err = do(ctx, request); err == nil {
		body, err = c.EncodeReply(job)
	}
	if err == nil {
		return &nats.Msg{Data: body}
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
	return wire.ErrorReply{Message: message, Code: code}.Msg()
}
