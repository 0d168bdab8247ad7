package failure

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"syscall"
)

// Classify follows err's chain by type, status and code. In the result, Class and
// Message are always set, Outcome is never ByClass, and Err is err.
//
// Besides an [*Error] or a [*Summary], an error marks itself with a method
// FailureClass() Class, or with StatusCode() int or HTTPStatusCode() int for an
// HTTP status. The errors of gRPC, of PostgreSQL's drivers and of AWS's SDK are known too.
func Classify(err error) Error {
	var c Error
	if !walk(err, func(e error) bool { c = marked(e); return c.Class != "" }) {
		c = network(err)
	}
	if !c.Class.known() {
		c.Class = Unclassified
	}
	if c.Outcome == ByClass {
		c.Outcome = MayHaveHappened
		if c.Class == RateLimited || c.Class == Invalid || c.Class == Auth || c.Class == Quota {
			c.Outcome = DidNotHappen
		}
	}
	c.Message, c.Err = c.safeMessage(), err
	return c
}

// walk visits err and what it wraps, outermost first, until visit says stop.
// errors.As would let an inner mark of one type beat an outer mark of another.
func walk(err error, visit func(error) (stop bool)) bool {
	if err == nil {
		return false
	}
	if visit(err) {
		return true
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			if walk(inner, visit) {
				return true
			}
		}
	}
	return walk(errors.Unwrap(err), visit)
}

func marked(err error) Error {
	switch e := err.(type) { //nolint:errorlint // walk unwraps
	case *Error:
		return *e
	case *Summary:
		c := Error{Class: e.Class, Status: e.Status, Message: e.Message}
		if e.Uncertain {
			c.Outcome = MayHaveHappened
		}
		return c
	case interface{ FailureClass() Class }:
		return Error{Class: e.FailureClass()}
	case interface{ StatusCode() int }:
		return ofSDK(err, e.StatusCode())
	case interface{ HTTPStatusCode() int }:
		return ofSDK(err, e.HTTPStatusCode())
	case interface{ ErrorCode() string }:
		return ofAWSCode(e.ErrorCode())
	case interface{ SQLState() string }:
		return ofSQLState(e.SQLState())
	}
	return ofGRPC(err)
}

func network(err error) Error {
	var (
		certificate *tls.CertificateVerificationError
		dns         *net.DNSError
		op          *net.OpError
		timeout     net.Error
		request     *url.Error
	)
	outcome := MayHaveHappened
	if errors.As(err, &dns) || errors.Is(err, syscall.ECONNREFUSED) || errors.As(err, &op) && op.Op == "dial" {
		outcome = DidNotHappen
	}
	switch {
	case errors.As(err, &certificate):
		return Error{Class: Auth, Message: "the server's certificate is not trusted"}
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &timeout) && timeout.Timeout():
		return Error{Class: Timeout, Message: "timed out", Outcome: outcome}
	case outcome == DidNotHappen:
		return Error{Class: Transient, Message: "could not connect", Outcome: outcome}
	case errors.As(err, &op), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE),
		errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, &request) && errors.Is(err, io.EOF), walk(err, lostHTTP):
		return Error{Class: Transient, Message: "connection lost"}
	case walk(err, lostDatabase):
		return databaseLost
	}
	return Error{Class: Unclassified}
}
