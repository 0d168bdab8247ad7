package graphfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/wire"
)

// natsRefusal is an error in a reply. Its code is HTTP's by custom.
type natsRefusal struct {
	from, code, description string
	full                    bool // a stream had no room, and stored nothing
}

// refusalIn finds the error of a micro service, of the server, or of JetStream.
func refusalIn(h http.Header, body []byte) (natsRefusal, bool) {
	if code, text := h.Get(micro.ErrorCodeHeader), h.Get(micro.ErrorHeader); code != "" || text != "" {
		return natsRefusal{from: "the service", code: code, description: text}, true
	}
	if status, _ := strconv.Atoi(h.Get("Status")); status >= 400 && len(body) == 0 {
		return natsRefusal{from: "the server", code: h.Get("Status"), description: h.Get("Description")}, true
	}
	if !bytes.Contains(body, []byte(`"error"`)) {
		return natsRefusal{}, false
	}
	// Some of JetStream's errors have no err_code, but then they name the stream or their own type.
	fields := gjson.GetManyBytes(body, "error.code", "error.err_code", "stream", "type")
	if fields[0].Type != gjson.Number || !fields[1].Exists() && !fields[2].Exists() && !strings.HasPrefix(fields[3].Str, "io.nats.") {
		return natsRefusal{}, false
	}
	return natsRefusal{from: "JetStream", code: fields[0].Raw, full: wire.IsFull(&jetstream.APIError{ErrorCode: jetstream.ErrorCode(fields[1].Uint())})}, true
}

// natsReply has the status 200, unless it holds an error.
func natsReply(m *nats.Msg, statuses reply.Statuses, limit int) (reply.Reply, error) {
	got := reply.Reply{Status: http.StatusOK, Header: canonical(m.Header), Body: m.Data}
	if len(m.Data) > limit {
		return got, reply.TooLarge(strconv.Itoa(len(m.Data)), limit)
	}
	refusal, refused := refusalIn(got.Header, m.Data)
	if !refused {
		return got, statuses.Judge(got)
	}
	e := failure.Error{Class: failure.Unclassified, Message: refusal.from + " answered with an error"}
	got.Status, _ = strconv.Atoi(refusal.code)
	if got.Status < 400 || got.Status > 599 {
		refusal.description = refusal.code + " " + refusal.description
	} else {
		err := statuses.Judge(got)
		if err == nil {
			return got, nil
		}
		e = failure.Classify(err)
		e.Message = fmt.Sprintf("%s answered with error %d", refusal.from, got.Status)
	}
	if refusal.full {
		e.Class, e.Outcome = cmp.Or(failure.Class(statuses.Stated(got.Status)), failure.Transient), failure.DidNotHappen
	}
	e.Err = nil
	if words := strings.TrimSpace(refusal.description + " " + string(m.Data)); words != "" {
		e.Err = errors.New(words)
	}
	return got, &e
}

// canonical lets a header be found in any case. NATS keeps each as it was written.
func canonical(h nats.Header) http.Header {
	out := make(http.Header, len(h))
	for name, values := range h {
		for _, value := range values {
			out.Add(name, value)
		}
	}
	return out
}
