package failure

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// Errors of other libraries are known by their methods, so that no program links a library for Cairn's sake.

// ofSDK classifies an error that has an HTTP status. AWS's have a code too, on an error further in.
func ofSDK(err error, status int) Error {
	e := ofStatus(status)
	if e.Class == "" {
		return e
	}
	walk(err, func(inner error) bool {
		switch coded := inner.(type) { //nolint:errorlint // walk unwraps
		case interface{ ErrorCode() string }:
			e.refine(refusal{codes: []string{coded.ErrorCode()}})
		case interface{ Code() string }:
			e.refine(refusal{codes: []string{coded.Code()}})
		default:
			return false
		}
		return true
	})
	return e
}

// ofAWSCode is for an error of AWS's that comes without its response.
func ofAWSCode(code string) Error {
	if slices.Contains(throttleCodes, code) {
		return Error{Class: RateLimited, Message: "throttled: " + code}
	}
	return Error{}
}

// sqlStates has PostgreSQL's codes, and its classes of codes by their first two characters. Others stay
// unclassified: a unique violation, for one, may show that an earlier call went through.
var sqlStates = map[string]Error{
	"40001": {Class: Transient, Outcome: DidNotHappen, Message: "the database could not serialize the transaction"},
	"40P01": {Class: Transient, Outcome: DidNotHappen, Message: "the database found a deadlock"},
	"55P03": {Class: Transient, Outcome: DidNotHappen, Message: "the database could not get a lock"},
	"25006": {Class: Transient, Outcome: DidNotHappen, Message: "the database is read-only"},
	"53300": {Class: Transient, Outcome: DidNotHappen, Message: "the database has too many connections"},
	"57P03": {Class: Transient, Outcome: DidNotHappen, Message: "the database takes no connections yet"},
	"08001": {Class: Transient, Outcome: DidNotHappen, Message: "could not connect to the database"},
	"08004": {Class: Transient, Outcome: DidNotHappen, Message: "could not connect to the database"},
	"57014": {Class: Timeout, Message: "the database cancelled the statement"},
	"28":    {Class: Auth, Message: "the database refused the credentials"},
	"08":    databaseLost, "40003": databaseLost, "25P03": databaseLost, "57P01": databaseLost, "57P02": databaseLost, "57P05": databaseLost,
}

var databaseLost = Error{Class: Transient, Message: "connection to the database lost"}

func ofSQLState(state string) Error {
	if e, ok := sqlStates[state]; ok || len(state) < 2 {
		return e
	}
	return sqlStates[state[:2]]
}

// grpcCodes is indexed by the status's number. Cancelled, Unknown and DataLoss say too little for a class.
var grpcCodes = map[uint64]Error{
	3: {Class: Invalid, Message: "gRPC InvalidArgument"},
	4: {Class: Timeout, Message: "gRPC DeadlineExceeded"},
	5: {Class: Invalid, Message: "gRPC NotFound"},
	// What exists may be the work of an earlier call.
	6:  {Class: Invalid, Message: "gRPC AlreadyExists", Outcome: MayHaveHappened},
	7:  {Class: Auth, Message: "gRPC PermissionDenied"},
	8:  {Class: RateLimited, Message: "gRPC ResourceExhausted"},
	9:  {Class: Invalid, Message: "gRPC FailedPrecondition"},
	10: {Class: Transient, Message: "gRPC Aborted"},
	11: {Class: Invalid, Message: "gRPC OutOfRange"},
	12: {Class: Invalid, Message: "gRPC Unimplemented"},
	13: {Class: Transient, Message: "gRPC Internal"},
	14: {Class: Transient, Message: "gRPC Unavailable"},
	16: {Class: Auth, Message: "gRPC Unauthenticated"},
}

// ofGRPC needs reflection, since the results of GRPCStatus and Code have gRPC's own types.
// The methods' names must stay constants, or the linker keeps every method of the program.
func ofGRPC(err error) Error {
	status := resultOf(reflect.ValueOf(err).MethodByName("GRPCStatus"))
	if status.Kind() != reflect.Pointer || status.IsNil() {
		return Error{}
	}
	code := resultOf(status.MethodByName("Code"))
	if code.Kind() != reflect.Uint32 {
		return Error{}
	}
	e := grpcCodes[code.Uint()]
	// gRPC itself gives this code for a reply that is too large, when the server has done the work.
	if e.Class == RateLimited && strings.Contains(err.Error(), "larger than max") {
		e.Class, e.Outcome = Invalid, MayHaveHappened
	}
	return e
}

func resultOf(method reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	return method.Call(nil)[0]
}

// untypedLosses begin the errors for a lost connection to which net/http gives no type.
var untypedLosses = []string{
	"http2: client conn", "http2: Transport received", "http2: Transport: cannot retry err", "http: server closed idle connection",
}

// lostHTTP knows HTTP/2's errors in net/http, which keeps their types to itself, and in golang.org/x/net.
func lostHTTP(err error) bool {
	t := reflect.TypeOf(err)
	if path := t.PkgPath(); path == "net/http" || strings.HasSuffix(path, "/http2") {
		return slices.Contains([]string{"GoAwayError", "StreamError", "ConnectionError"}, strings.TrimPrefix(t.Name(), "http2"))
	}
	return errors.Unwrap(err) == nil && slices.ContainsFunc(untypedLosses, func(start string) bool { return strings.HasPrefix(err.Error(), start) })
}

// lostDatabase knows database/sql's error for a closed connection, and pgx's, which has only its text to tell it from pgx's others.
func lostDatabase(err error) bool {
	_, ofPgx := err.(interface{ SafeToRetry() bool })
	return err == driver.ErrBadConn || ofPgx && strings.HasSuffix(err.Error(), "conn closed") //nolint:errorlint // walk unwraps
}
