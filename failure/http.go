package failure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/base/credit"
	"github.com/cairn/cairn/internal/base/span"
)

// HTTP classifies a response. It returns nil for a 2xx status. It honours
// Retry-After-Ms and Retry-After (seconds or a date), and reads the body to
// tell a rate limit from spent credit. The body is shown to operators only.
func HTTP(status int, header http.Header, body []byte) error {
	if status >= 200 && status < 300 {
		return nil
	}
	e := ofStatus(status)
	if e.Class == "" {
		e = Error{Class: Unclassified, Status: status}
	}
	if status == http.StatusTooManyRequests && outOfCredit(body) {
		e.Class = Quota
	}
	e.RetryAfter, e.RetryAt = retryHint(header)
	if body = bytes.TrimSpace(body); len(body) > 0 {
		e.Err = errors.New(string(body))
	}
	e.KeyUsed = e.Class == Invalid && refusalOf(body).Type == "idempotency_error"
	return &e
}

func ofStatus(status int) Error {
	if status < 300 {
		return Error{}
	}
	e := Error{Class: Unclassified, Status: status, Message: fmt.Sprintf("HTTP %d", status)}
	switch {
	case status == http.StatusTooManyRequests:
		e.Class = RateLimited
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.Class = Auth
	case status == http.StatusPaymentRequired:
		e.Class = Quota
	case status == http.StatusTooEarly:
		e.Class, e.Outcome = Transient, DidNotHappen
	case status == http.StatusRequestTimeout:
		e.Class = Transient
	case status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported:
		e.Class = Invalid
	case status >= 500:
		e.Class = Transient
	case status >= 400:
		e.Class = Invalid
	}
	return e
}

// refusal is where OpenAI, Anthropic and Stripe put their codes.
type refusal struct {
	Type, Code string
	Details    struct {
		ErrorCode string `json:"error_code"`
	}
}

func refusalOf(body []byte) refusal {
	var reply struct{ Error refusal }
	_ = json.Unmarshal(body, &reply) // a body of another shape names no code
	return reply.Error
}

func outOfCredit(body []byte) bool {
	r := refusalOf(body)
	return credit.Spent(r.Type, r.Code, r.Details.ErrorCode)
}

func retryHint(header http.Header) (time.Duration, time.Time) {
	if wait, ok := count(header.Get("Retry-After-Ms"), time.Millisecond); ok {
		return wait, time.Time{}
	}
	if wait, ok := count(header.Get("Retry-After"), time.Second); ok {
		return wait, time.Time{}
	}
	at, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0, time.Time{}
	}
	// The server's own Date makes the wait independent of our clock.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return max(at.Sub(sent), 0), time.Time{}
	}
	return 0, at
}

func count(text string, unit time.Duration) (time.Duration, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n >= 0) {
		return 0, false
	}
	return time.Duration(min(n*float64(unit), float64(span.LongestHint))), true
}
