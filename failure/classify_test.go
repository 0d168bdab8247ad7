package failure_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph/policy"
)

const (
	no    = failure.DidNotHappen
	maybe = failure.MayHaveHappened
)

type sdkError int

func (e sdkError) Error() string   { return "sdk error" }
func (e sdkError) StatusCode() int { return int(e) }

type awsError int

func (e awsError) Error() string       { return "aws error" }
func (e awsError) HTTPStatusCode() int { return int(e) }

type selfMarked struct {
	class failure.Class
	error
}

func (e selfMarked) FailureClass() failure.Class { return e.class }
func (e selfMarked) Unwrap() error               { return e.error }

func TestClassify(t *testing.T) {
	request := func(err error) error { return &url.Error{Op: "Post", URL: "http://bank", Err: err} }
	socket := func(op string, err error) error { return request(&net.OpError{Op: op, Net: "tcp", Err: err}) }
	plain := errors.New("plain")
	for name, c := range map[string]struct {
		err     error
		class   failure.Class
		outcome failure.Outcome
	}{
		"connection refused":        {socket("dial", syscall.ECONNREFUSED), failure.Transient, no},
		"no such host":              {socket("dial", &net.DNSError{IsNotFound: true}), failure.Transient, no},
		"dial timeout":              {socket("dial", os.ErrDeadlineExceeded), failure.Timeout, no},
		"read timeout":              {socket("read", os.ErrDeadlineExceeded), failure.Timeout, maybe},
		"connection reset":          {socket("read", syscall.ECONNRESET), failure.Transient, maybe},
		"broken pipe":               {syscall.EPIPE, failure.Transient, maybe},
		"closed before the reply":   {request(io.EOF), failure.Transient, maybe},
		"body cut short":            {io.ErrUnexpectedEOF, failure.Transient, maybe},
		"context deadline":          {context.DeadlineExceeded, failure.Timeout, maybe},
		"untrusted certificate":     {request(&tls.CertificateVerificationError{Err: plain}), failure.Auth, no},
		"end of a file":             {io.EOF, failure.Unclassified, maybe},
		"cancelled":                 {context.Canceled, failure.Unclassified, maybe},
		"text is never read":        {errors.New("503 timeout: connection refused"), failure.Unclassified, maybe},
		"StatusCode":                {sdkError(429), failure.RateLimited, no},
		"HTTPStatusCode":            {awsError(503), failure.Transient, maybe},
		"a status that is no error": {sdkError(200), failure.Unclassified, maybe},
		"FailureClass":              {selfMarked{failure.Wedged, plain}, failure.Wedged, maybe},
		"a class that is unknown":   {failure.New("oops", "x"), failure.Unclassified, maybe},
		"the outer mark wins":       {selfMarked{failure.Quota, failure.HTTP(503, nil, nil)}, failure.Quota, no},
		"a mark beats the network":  {failure.Mark(failure.Wedged, syscall.EPIPE), failure.Wedged, maybe},
		"Mark keeps the outcome":    {failure.Mark(failure.Invalid, context.DeadlineExceeded), failure.Invalid, maybe},
		"Mark on a plain error":     {failure.Mark(failure.Invalid, plain), failure.Invalid, no},
		"a Summary":                 {&failure.Summary{Class: failure.Invalid, Uncertain: true}, failure.Invalid, maybe},
		"joined":                    {errors.Join(plain, sdkError(401)), failure.Auth, no},
		"a stated outcome":          {&failure.Error{Class: failure.Transient, Outcome: no}, failure.Transient, no},
	} {
		t.Run(name, func(t *testing.T) {
			for _, err := range []error{c.err, fmt.Errorf("charging: %w", c.err)} {
				got := failure.Classify(err)
				if got.Class != c.class || got.Outcome != c.outcome || got.Message == "" || !errors.Is(got.Err, err) {
					t.Errorf("%v: got %+v, want %s with outcome %d", err, got, c.class, c.outcome)
				}
			}
		})
	}
}

func TestStatuses(t *testing.T) {
	for _, c := range []struct {
		class    failure.Class
		outcome  failure.Outcome
		statuses []int
	}{
		{failure.Transient, maybe, []int{408, 500, 502, 503, 504, 529}},
		{failure.Transient, no, []int{425}},
		{failure.RateLimited, no, []int{429}},
		{failure.Invalid, no, []int{400, 404, 409, 410, 422, 501, 505}},
		{failure.Auth, no, []int{401, 403}},
		{failure.Quota, no, []int{402}},
		{failure.Unclassified, maybe, []int{101, 302, 304}},
	} {
		for _, status := range c.statuses {
			got := failure.Classify(failure.HTTP(status, nil, nil))
			if got.Class != c.class || got.Outcome != c.outcome || got.Message != fmt.Sprint("HTTP ", status) {
				t.Errorf("%d: got %+v, want %s with outcome %d", status, got, c.class, c.outcome)
			}
		}
	}
	if err := errors.Join(failure.HTTP(200, nil, nil), failure.HTTP(299, nil, nil), failure.Mark(failure.Auth, nil)); err != nil {
		t.Errorf("success became %v", err)
	}
}

func TestSpentCreditIsNoRateLimit(t *testing.T) {
	for body, want := range map[string]failure.Class{
		`{"error":{"type":"insufficient_quota"}}`:                             failure.Quota,
		`{"error":{"type":"insufficient_quota","code":429}}`:                  failure.Quota,
		`{"error":{"code":"credit_balance_exhausted"}}`:                       failure.Quota,
		`{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`: failure.Quota,
		`{"error":{"message":"insufficient_quota"}}`:                          failure.RateLimited,
		`{"error":"slow down"}`:                                               failure.RateLimited,
		`<html>`:                                                              failure.RateLimited,
	} {
		if got := failure.Classify(failure.HTTP(429, nil, []byte(body))).Class; got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestEveryCodeOfSpentCreditIsQuota(t *testing.T) {
	for _, code := range []string{
		"insufficient_quota", "credit_balance_exhausted", "billing_not_active", "usage_limit_exceeded",
		"api_key_spend_limit_exceeded", "project_spend_limit_exceeded",
		"organization_spend_limit_exceeded", "organization_usage_limit_exceeded",
		"billing_error", "enforced_spend_limit_reached", "contract_spend_limit_reached",
	} {
		for _, form := range []string{`{"error":{"type":%q}}`, `{"error":{"code":%q}}`, `{"error":{"details":{"error_code":%q}}}`} {
			body := fmt.Appendf(nil, form, code)
			if got := failure.Classify(failure.HTTP(429, nil, body)).Class; got != failure.Quota {
				t.Errorf("%s: got %s, want %s", body, got, failure.Quota)
			}
		}
	}
}

func TestRetryAfter(t *testing.T) {
	date := func(d time.Duration) string { return start.Add(d).Format(http.TimeFormat) }
	const backoff, week = time.Millisecond, 7 * 24 * time.Hour
	for name, c := range map[string]struct {
		header http.Header
		want   time.Duration
	}{
		"seconds":                     {http.Header{"Retry-After": {"120"}}, 2 * time.Minute},
		"a fraction":                  {http.Header{"Retry-After": {"1.5"}}, 1500 * time.Millisecond},
		"milliseconds win":            {http.Header{"Retry-After": {"9"}, "Retry-After-Ms": {"250"}}, 250 * time.Millisecond},
		"a date":                      {http.Header{"Retry-After": {date(time.Hour)}}, time.Hour},
		"a date on a clock that lags": {http.Header{"Retry-After": {date(-time.Minute)}, "Date": {date(-time.Hour)}}, 59 * time.Minute},
		"a date in the past":          {http.Header{"Retry-After": {date(-time.Hour)}}, backoff},
		"negative":                    {http.Header{"Retry-After": {"-5"}}, backoff},
		"not a number":                {http.Header{"Retry-After": {"NaN"}}, backoff},
		"nonsense":                    {http.Header{"Retry-After": {"soon"}}, backoff},
		"absurd":                      {http.Header{"Retry-After": {"1e30"}}, week},
		"an absurd date":              {http.Header{"Retry-After": {date(100 * week)}}, week},
	} {
		p := failure.Policy{Backoff: backoff, MaxBackoff: backoff, NoJitter: true}
		err := failure.Mark(failure.Transient, failure.HTTP(429, c.header, nil))
		if got, ok := policy.Next(p, err, 1, start, start, 0); !ok || got != c.want {
			t.Errorf("%s: waits %s (%v), want %s", name, got, ok, c.want)
		}
	}
}

func TestRawTextStaysOutOfTheMessage(t *testing.T) {
	raw := errors.New("s3cret")
	for want, err := range map[string]error{
		"unrecognised error": raw,
		"HTTP 500":           failure.HTTP(500, nil, []byte("s3cret")),
		"auth error":         failure.Mark(failure.Auth, raw),
		"connection lost":    &url.Error{Op: "Get", URL: "http://bank?key=s3cret", Err: io.EOF},
		"no stock":           fmt.Errorf("s3cret: %w", failure.New(failure.Invalid, "no stock")),

		`node "ship" failed after 1 attempt: node "label" failed after 3 attempts: unrecognised error`: &failure.NodeError{
			Node: "ship", Attempts: 1, Err: &failure.NodeError{Node: "label", Attempts: 3, Err: raw},
		},
	} {
		if got := failure.Summarize(err); got.Message != want || !strings.Contains(got.Detail, "s3cret") {
			t.Errorf("got %+v, want the message %q and the raw text in the detail", got, want)
		}
	}
}

var start = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
