package wire

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's codes that its client has no name for.
const (
	codeAccountFull     jetstream.ErrorCode = 10002
	codeNoPeers         jetstream.ErrorCode = 10005
	codeNoLeader        jetstream.ErrorCode = 10008
	codeServerFull      jetstream.ErrorCode = 10023
	codeNoStorage       jetstream.ErrorCode = 10047
	codeTooLarge        jetstream.ErrorCode = 10054
	codeNotClustered    jetstream.ErrorCode = 10074
	codeStoreFailed     jetstream.ErrorCode = 10077 // as at a stream's own limit
	codeNeedsMaxBytes   jetstream.ErrorCode = 10113
	codeNoTier          jetstream.ErrorCode = 10120
	codeOverStreamLimit jetstream.ErrorCode = 10122
)

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// IsTooLarge reports whether a message was refused for its size, by the server or by its stream.
func IsTooLarge(err error) bool {
	return errors.Is(err, nats.ErrMaxPayload) || codeOf(err) == codeTooLarge
}

// IsFull reports whether a message was refused because its stream, its account or the server has no room.
func IsFull(err error) bool {
	code := codeOf(err)
	return code == codeStoreFailed || code == codeServerFull || code == codeAccountFull
}

// WithDenial adds the connection's last refusal to a request that timed out. That is all that NATS shows of a missing permission.
func WithDenial(conn *nats.Conn, err error) error {
	if last := conn.LastError(); errors.Is(err, context.DeadlineExceeded) && errors.Is(last, nats.ErrPermissionViolation) {
		return fmt.Errorf("%w, after %w", err, last)
	}
	return err
}
