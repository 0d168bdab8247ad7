package commands

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/cli"
)

// lazyNATS connects when a nats node first runs, so that other graphs need no server.
type lazyNATS struct {
	server *cli.NATS
	mu     sync.Mutex
	conn   *nats.Conn
}

func (l *lazyNATS) connect(ctx context.Context) (*nats.Conn, error) {
	servers, err := l.server.Servers()
	if err != nil {
		return nil, err
	}
	for _, server := range servers { // the client may choose any of them
		if err := egress.Of(ctx)(server); err != nil {
			return nil, err
		}
	}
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
