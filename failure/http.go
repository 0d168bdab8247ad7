package failure

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/base/span"
)

// HTTP classifies a response. It returns nil for a 2xx status. It honours Retry-After-Ms and
// Retry-After (seconds or a date), and reads the headers and the body where one status has
// several meanings: a throttle, spent credit or a declined card. The body is shown to operators only.
func HTTP(status int, header http.Header, body []byte) error {
	if status >= 200 && status < 300 {
		return nil
	}
	e := ofStatus(status)
	if e.Class == "" {
		e = Error{Class: Unclassified, Status: status}
	}
	e.RetryAfter, e.RetryAt = retryHint(header)
	if body = bytes.TrimSpace(body); len(body) > 0 {
		e.Err = errors.New(string(body))
	}
	e.refine(refusalOf(header, body))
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

func retryHint(header http.Header) (time.Duration, time.Time) {
	if wait, ok := count(header.Get("Retry-After-Ms"), time.Millisecond); ok {
		return wait, time.Time{}
	}
	if wait, ok := count(header.Get("Retry-After"), time.Second); ok {
		return wait, time.Time{}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return until(at, header)
	}
	if !windowSpent(header) {
		return 0, time.Time{}
	}
	// GitHub gives the window's end in seconds since 1970, and others in seconds from now.
	const year2001 = 1_000_000_000
	reset := cmp.Or(header.Get("X-RateLimit-Reset"), header.Get("RateLimit-Reset"))
	if seconds, err := strconv.ParseInt(reset, 10, 64); err == nil && seconds >= 1000*year2001 {
		return until(time.UnixMilli(seconds), header)
	} else if err == nil && seconds >= year2001 {
		return until(time.Unix(seconds, 0), header)
	}
	wait, _ := count(reset, time.Second)
	return wait, time.Time{}
}

// until goes by the server's own Date, which makes the wait independent of our clock.
func until(at time.Time, header http.Header) (time.Duration, time.Time) {
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return max(at.Sub(sent), 0), time.Time{}
	}
	return 0, at
}

func windowSpent(header http.Header) bool {
	return cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining")) == "0"
}

func count(text string, unit time.Duration) (time.Duration, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n >= 0) {
		return 0, false
	}
	return time.Duration(min(n*float64(unit), float64(span.LongestHint))), true
}
