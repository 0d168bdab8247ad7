package graphfile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/telemetry/tracing"
	"github.com/cairn/cairn/internal/wire"
)

const tokenPattern = `[^.*>\pZ\pC]+`

var (
	subjectToken = regexp.MustCompile(`^` + tokenPattern + `$`)
	validSubject = regexp.MustCompile(`^` + tokenPattern + `(\.` + tokenPattern + `)*$`)
)

// maxSubject stays under the server's limit on a protocol line. A longer one
// would make it close the connection, which all of the worker's jobs share.
const maxSubject = 1024

// NATS compiles a nats request and its effect, as [Compiler.HTTP] does an http request.
func (c *Compiler) NATS(spec, effect *yaml.Node) Call {
	return c.nats(spec, effect, &needs{result: true}).asCall
}

func (c *Compiler) nats(spec, effect *yaml.Node, needs *needs) *call {
	call := c.call(spec, effect, needs, (*Compiler).natsRequest)
	if effect == nil {
		c.Failf(spec, "a nats request must state its effect, beside nats; add %s", effectHint)
	}
	return call
}

func (c *Compiler) natsRequest(n *yaml.Node) request {
	f, firstUse := c.Fields(n, "nats", "subject", "headers", "body", "text", "bytes", "reply", "response", "statuses"), len(c.envUses)
	subject, headers, body := c.subject(f.Need("subject")), c.headers(f.Get("headers")), c.body(f)
	statuses, awaits := c.statuses(f.Get("statuses")), f.Get("reply") == nil || c.Bool(f.Get("reply"))
	f.onlyWith(awaits, "a request that awaits a reply", "response", "statuses")
	if subject != nil {
		c.sentTo(natsOrigin(subject.literal(0)), firstUse)
	}
	prepare := func(ctx context.Context, s *Scope) (_ prepared, err error) {
		m := nats.NewMsg("")
		if m.Subject, err = subject.render(ctx, s, token); err != nil {
			return prepared{}, err
		}
		if len(m.Subject) > maxSubject {
			return prepared{}, failure.New(failure.Invalid, fmt.Sprintf("the subject is %d bytes; the limit is %d", len(m.Subject), maxSubject))
		}
		s = s.toward(natsOrigin(m.Subject), &c.vault)
		if err := headers.render(ctx, s, m.Header.Set); err != nil {
			return prepared{}, err
		}
		if m.Data, err = body.render(ctx, s, canonical(m.Header).Get("Content-Type")); err != nil {
			return prepared{}, err
		}
		conn, err := c.connection(ctx, s)
		return prepared{s.secrets, func(ctx context.Context, d delivery) (reply.Reply, error) {
			set := func(name, value string) {
				if value != "" && !headers.has(name) {
					m.Header.Set(name, value)
				}
			}
			if set(tracing.Header, tracing.Parent(ctx)); d.sendsKey {
				set(keyHeader, d.key)
				set(jetstream.MsgIDHeader, d.key) // a stream knows no other key
			}
			if s.token != nil {
				set("Authorization", s.token.Authorization)
			}
			answer, err := c.sendNATS(ctx, conn, m, awaits)
			if err != nil || !awaits {
				return reply.Reply{Status: http.StatusOK}, err
			}
			return natsReply(answer, statuses, s.Try.Limits.StateBytes)
		}}, err
	}
	return request{
		prepare: prepare, statuses: statuses, form: c.form(f.Get("response")), authorized: headers.has("Authorization"), unanswered: !awaits,
		meaning: []renderer{subject.bytes, headers.find(keyHeader).bytes, body.meaning},
		shown:   shown{kind: "nats", target: subject, body: body},
	}
}

// sendNATS returns the answer, if it awaits one.
func (c *Compiler) sendNATS(ctx context.Context, conn *nats.Conn, m *nats.Msg, awaits bool) (*nats.Msg, error) {
	if c.StandIn() != nil {
		return c.StandIn().nats(ctx, m, awaits)
	} else if !awaits {
		return nil, publish(ctx, conn, m)
	}
	answer, err := conn.RequestMsgWithContext(ctx, m)
	if err != nil {
		return nil, natsError(wire.WithDenial(conn, err))
	}
	return answer, nil
}

// natsOrigin stands for a service, as a host does over HTTP.
func natsOrigin(subject string) string {
	first, _, _ := strings.Cut(subject, ".")
	return "nats:" + first
}

// publish returns once the server has the message. A server that denies it tells only the connection, before it answers the flush.
func publish(ctx context.Context, conn *nats.Conn, m *nats.Msg) error {
	earlier := conn.LastError()
	err := conn.PublishMsg(m)
	if err == nil {
		err = conn.FlushWithContext(ctx)
	}
	if err != nil {
		return natsError(err)
	}
	last := conn.LastError()
	if last != earlier && errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), strconv.Quote(m.Subject)) { //nolint:errorlint // each denial is a new value
		return &failure.Error{Class: failure.Auth, Message: "the worker may not publish to the subject", Err: last}
	}
	return nil
}

// connection holds the node back during an outage of NATS, which is not its failure.
// The client would buffer the request, and might send it long after its deadline.
func (c *Compiler) connection(ctx context.Context, s *Scope) (*nats.Conn, error) {
	if c.StandIn() != nil {
		return nil, nil
	} else if c.options.NATS == nil {
		return nil, failure.New(failure.Invalid, "there is no NATS connection for nats nodes")
	}
	conn, err := c.options.NATS(ctx)
	if err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: "a nats node needs a server", Err: err}
	}
	if conn.IsReconnecting() {
		return nil, s.Try.Postpone(time.Second, "the worker's connection to NATS is down")
	}
	return conn, nil
}

func (c *Compiler) subject(n *yaml.Node) *Text {
	if n == nil {
		return nil
	}
	t := c.Text(n)
	var sample strings.Builder
	for _, p := range t.parts {
		if p.expr == nil {
			sample.WriteString(template.Text(p.value))
		} else if sample.WriteString("0"); sample.Len() == 1 {
			c.Failf(n, "a subject cannot begin with a value from the state, which could then reach any service; begin it with text or env")
		}
	}
	if !validSubject.MatchString(sample.String()) {
		c.Failf(n, "%.80q is not a valid subject; write words joined by dots, with no spaces or wildcards", n.Value)
	}
	return t
}

// token keeps a value from the state within one token of a subject.
func token(i int, value any) (string, error) {
	text, err := scalar(i, value)
	if err == nil && !subjectToken.MatchString(text) {
		err = errors.New("cannot be part of a subject: it is empty, or has a dot, a space or a wildcard")
	}
	return text, err
}

func natsError(err error) error {
	e := failure.Error{Class: failure.Transient, Message: "the NATS request failed", Err: err}
	switch {
	case failure.Classify(err).Class != failure.Unclassified:
		return err
	case errors.Is(err, nats.ErrTimeout):
		e.Class, e.Message = failure.Timeout, "timed out"
	case errors.Is(err, nats.ErrNoResponders):
		e.Message, e.Outcome = "no service listens on the subject", failure.DidNotHappen
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		e.Outcome = failure.DidNotHappen
	case errors.Is(err, nats.ErrMaxPayload):
		e.Class, e.Message = failure.Invalid, "the request is over the NATS server's size limit"
	}
	return &e
}
