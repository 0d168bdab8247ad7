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
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/telemetry/tracing"
)

const tokenPattern = `[^.*>\pZ\pC]+`

var (
	subjectToken = regexp.MustCompile(`^` + tokenPattern + `$`)
	validSubject = regexp.MustCompile(`^` + tokenPattern + `(\.` + tokenPattern + `)*$`)
)

// maxSubject stays under the server's limit on a protocol line. A longer one
// would make it close the connection, which all of the worker's jobs share.
const maxSubject = 1024

func (c *Compiler) nats(spec, effect *yaml.Node) Call {
	call := c.call(spec, effect, (*Compiler).natsRequest)
	if effect == nil {
		c.Failf(spec, "a nats request must state its effect, beside nats; add %s", effectHint)
	}
	return call
}

func (c *Compiler) natsRequest(n *yaml.Node) request {
	f := c.Fields(n, "nats", "subject", "headers", "body", "text")
	subject, headers, body := c.subject(f.Need("subject")), c.headers(f.Get("headers")), c.body(f)
	prepare := func(ctx context.Context, s *Scope) (_ sender, err error) {
		m := nats.NewMsg("")
		if m.Subject, err = subject.render(ctx, s, token); err != nil {
			return nil, err
		}
		if len(m.Subject) > maxSubject {
			return nil, failure.New(failure.Invalid, fmt.Sprintf("the subject is %d bytes; the limit is %d", len(m.Subject), maxSubject))
		}
		if m.Data, err = body.render(ctx, s); err != nil {
			return nil, err
		}
		if err := headers.render(ctx, s, m.Header.Set); err != nil {
			return nil, err
		}
		conn, err := c.connection(s)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, d delivery) ([]byte, error) {
			if d.key != "" && !headers.has(keyHeader) {
				m.Header.Set(keyHeader, d.key)
			}
			if parent := tracing.Parent(ctx); parent != "" && !headers.has(tracing.Header) {
				m.Header.Set(tracing.Header, parent)
			}
			reply, err := conn.RequestMsgWithContext(ctx, m)
			if err != nil {
				return nil, natsError(err)
			}
			return natsReply(reply, s.Try.Limits.StateBytes)
		}, nil
	}
	return request{prepare, []renderer{subject.bytes, headers.find(keyHeader).bytes, body.render}}
}

// connection holds the node back during an outage of NATS, which is not its failure.
// The client would buffer the request, and might send it long after its deadline.
func (c *Compiler) connection(s *Scope) (*nats.Conn, error) {
	if c.options.NATS == nil {
		return nil, failure.New(failure.Invalid, "there is no NATS connection for nats nodes")
	}
	conn, err := c.options.NATS()
	if err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: "a nats node needs a server", Err: err}
	}
	if conn.IsReconnecting() {
		return nil, s.Try.Postpone(time.Second)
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

// natsReply reads the error headers of NATS micro services, whose codes are HTTP's by custom.
func natsReply(reply *nats.Msg, limit int) ([]byte, error) {
	code, description := reply.Header.Get("Nats-Service-Error-Code"), reply.Header.Get("Nats-Service-Error")
	if code == "" && description == "" {
		if len(reply.Data) > limit {
			return nil, outbound.TooLarge(strconv.Itoa(len(reply.Data)), limit)
		}
		return reply.Data, nil
	}
	e := failure.Error{Class: failure.Unclassified, Message: "the service answered with an error"}
	if status, _ := strconv.Atoi(code); status >= 400 && status <= 599 {
		e = failure.Classify(failure.HTTP(status, http.Header(reply.Header), reply.Data))
		e.Message = fmt.Sprintf("the service answered with error %d", status)
	}
	e.Err = errors.New(strings.TrimSpace(fmt.Sprintf("%s %s %s", code, description, reply.Data)))
	return nil, &e
}
