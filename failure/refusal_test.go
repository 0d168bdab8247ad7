package failure_test

import (
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cairn/cairn/failure"
)

func TestOneStatusWithSeveralMeanings(t *testing.T) {
	const date = "Tue, 01 Jan 2030 00:00:00 GMT" // 1893456000
	for _, c := range []struct {
		status        int
		headers, body string
		class         failure.Class
		wait          time.Duration
	}{
		{402, "", `{"error":{"type":"card_error","code":"expired_card"}}`, failure.Invalid, 0},
		{402, "", `{"errors":[{"category":"PAYMENT_METHOD_ERROR"}]}`, failure.Invalid, 0},
		{402, "", `{"error":{"type":"billing_error"}}`, failure.Quota, 0},
		{403, "Retry-After: 60", "", failure.RateLimited, time.Minute},
		{403, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456120|Date: " + date, "", failure.RateLimited, 2 * time.Minute},
		{429, "RateLimit-Remaining: 0|RateLimit-Reset: 5", "", failure.RateLimited, 5 * time.Second},
		{403, "X-RateLimit-Remaining: 41|X-RateLimit-Reset: 1893456120", "", failure.Auth, 0},
		{403, "", `{"error":{"errors":[{"reason":"userRateLimitExceeded"}]}}`, failure.RateLimited, 0},
		{400, "", `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`, failure.RateLimited, 0},
		{400, "X-Amzn-ErrorType: ThrottlingException:http://internal.test/", "", failure.RateLimited, 0},
		{400, "", `<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>`, failure.RateLimited, 0},
		{400, "", `{"__type":"ValidationException","message":"Throttling"}`, failure.Invalid, 0},
	} {
		header := http.Header{}
		for line := range strings.SplitSeq(c.headers, "|") {
			name, value, _ := strings.Cut(line, ": ")
			header.Set(name, value)
		}
		if got := failure.Classify(failure.HTTP(c.status, header, []byte(c.body))); got.Class != c.class || got.RetryAfter != c.wait || got.Outcome != no {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

// These have the methods of pgx's and lib/pq's errors, and of those in AWS's SDK.
type (
	sqlState    string
	pgxError    string
	awsCode     string
	awsResponse struct {
		awsError
		cause error
	}
)

func (e sqlState) Error() string     { return "database error" }
func (e sqlState) SQLState() string  { return string(e) }
func (e pgxError) Error() string     { return string(e) }
func (e pgxError) SafeToRetry() bool { return false }
func (e awsCode) Error() string      { return "api error" }
func (e awsCode) ErrorCode() string  { return string(e) }
func (e awsResponse) Unwrap() error  { return e.cause }

func TestErrorsOfOtherLibraries(t *testing.T) {
	for _, c := range []struct {
		err     error
		class   failure.Class
		outcome failure.Outcome
	}{
		{sqlState("40P01"), failure.Transient, no},
		{sqlState("40001"), failure.Transient, no},
		{sqlState("57P01"), failure.Transient, maybe},
		{sqlState("08006"), failure.Transient, maybe},
		{sqlState("28P01"), failure.Auth, no},
		{sqlState("23505"), failure.Unclassified, maybe},
		{sqlState(""), failure.Unclassified, maybe},
		{driver.ErrBadConn, failure.Transient, maybe},
		{pgxError("conn closed"), failure.Transient, maybe},
		{pgxError("conn busy"), failure.Unclassified, maybe},
		{awsResponse{400, awsCode("ThrottlingException")}, failure.RateLimited, no},
		{awsResponse{400, awsCode("RequestTimeout")}, failure.Transient, maybe},
		{awsResponse{400, awsCode("ValidationException")}, failure.Invalid, no},
		{awsCode("Throttling"), failure.RateLimited, no},
		{status.Error(codes.Unavailable, ""), failure.Transient, maybe},
		{status.Error(codes.Aborted, ""), failure.Transient, maybe},
		{status.Error(codes.Internal, ""), failure.Transient, maybe},
		{status.Error(codes.DeadlineExceeded, ""), failure.Timeout, maybe},
		{status.Error(codes.ResourceExhausted, "quota"), failure.RateLimited, no},
		{status.Error(codes.ResourceExhausted, "grpc: received message larger than max (5 vs. 4)"), failure.Invalid, maybe},
		{status.Error(codes.InvalidArgument, ""), failure.Invalid, no},
		{status.Error(codes.AlreadyExists, ""), failure.Invalid, maybe},
		{status.Error(codes.Unauthenticated, ""), failure.Auth, no},
		{status.Error(codes.PermissionDenied, ""), failure.Auth, no},
		{status.Error(codes.Unknown, ""), failure.Unclassified, maybe},
		{http2.StreamError{Code: http2.ErrCodeRefusedStream}, failure.Transient, maybe},
		{errors.New("http2: client connection lost"), failure.Transient, maybe},
		{errors.New("http2: unsupported scheme"), failure.Unclassified, maybe},
	} {
		if got := failure.Classify(fmt.Errorf("calling: %w", c.err)); got.Class != c.class || got.Outcome != c.outcome {
			t.Errorf("%#v: got %+v", c.err, got)
		}
	}
}

func TestNetHTTPsOwnHTTP2Errors(t *testing.T) {
	for want, end := range map[string]func(f *http2.Framer, stream uint32) error{
		"stream error": func(f *http2.Framer, stream uint32) error { return f.WriteRSTStream(stream, http2.ErrCodeInternal) },
		"sent GOAWAY":  func(f *http2.Framer, stream uint32) error { return f.WriteGoAway(stream, http2.ErrCodeNo, nil) },
		"GOAWAY":       func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeEnhanceYourCalm, nil) },
	} {
		server := httptest.NewUnstartedServer(nil)
		server.EnableHTTP2 = true
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			framer := http2.NewFramer(conn, conn)
			_ = framer.WriteSettings()
			for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
				if frame.Header().Type == http2.FrameHeaders {
					_ = end(framer, frame.Header().StreamID)
					_ = conn.CloseWrite()
				}
			}
		}}
		server.StartTLS()
		response, err := server.Client().Post(server.URL, "", nil)
		if err == nil {
			_ = response.Body.Close()
		}
		if got := failure.Classify(err); got.Class != failure.Transient || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v is %s", want, err, got.Class)
		}
		server.Client().CloseIdleConnections()
		server.Close()
	}
}
