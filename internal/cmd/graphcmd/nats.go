package graphcmd

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
)

// lazyNATS connects when a nats node first runs, so that other graphs need no server.
type lazyNATS struct {
	server *cli.NATS
	mu     sync.Mutex
	conn   *nats.Conn
}

func (l *lazyNATS) request(ctx context.Context, m *nats.Msg) (*nats.Msg, error) {
	conn, err := l.connect()
	if err != nil {
		// Not transient: someone at a terminal wants to be told, not to wait out ten tries.
		return nil, &failure.Error{Class: failure.Invalid, Message: "a nats node needs a server", Err: err}
	}
	return conn.RequestMsgWithContext(ctx, m)
}

func (l *lazyNATS) connect() (_ *nats.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		l.conn, err = l.server.Connect("cairn graph run")
	}
	return l.conn, err
}

func (l *lazyNATS) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.Close()
	}
}
