package serve

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

// problem is an error that the caller may read.
type problem struct {
	status  int
	message string
}

func (p *problem) Error() string { return p.message }

func refuse(status int, format string, args ...any) *problem {
	return &problem{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// body has the form of the NATS API's errors.
func (p *problem) body() wire.ErrorReply {
	return wire.ErrorReply{Message: p.message, Code: strconv.Itoa(p.status)}
}

func (p *problem) write(w http.ResponseWriter) {
	switch p.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="cairn"`)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, p.status, p.body())
}

// explain decides what a caller learns of an error. Only operators read a server's own words.
func (s *Server) explain(c *call, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	} else if r, ok := errors.AsType[*takers.Refusal](err); ok {
		return &problem{r.Status, r.Message}
	}
	switch {
	case errors.Is(err, jobs.ErrInvalid):
		return refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, jobs.ErrUnknown), errors.Is(err, deps.ErrUnknown), errors.Is(err, schedules.ErrUnknown):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, jobs.ErrRefused), errors.Is(err, deps.ErrHeldWhole):
		return refuse(http.StatusConflict, "%v", err)
	case errors.Is(err, jobs.ErrFull):
		return refuse(http.StatusTooManyRequests, "%v", err)
	}
	if c.request.Context().Err() == nil {
		s.outageLog.Warn().Err(err).Str("route", c.request.Pattern).Msg("cannot answer a request")
	}
	switch {
	case s.stopping.Err() != nil:
		return refuse(http.StatusServiceUnavailable, "this server is stopping; try again")
	case c.role != operatorRole:
		return refuse(http.StatusServiceUnavailable, "NATS or Redis cannot be reached just now; try again")
	case !s.config.NATS.IsConnected():
		return refuse(http.StatusServiceUnavailable, "NATS is unreachable: %v", err)
	}
	return refuse(http.StatusServiceUnavailable, "%v", err)
}
