package testenv

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/embedded"
)

// NATS is a JetStream server that can be stopped and started again on the same port and data.
type NATS struct {
	Server  *server.Server
	t       testing.TB
	options *server.Options
}

// StartNATS starts a server. adjust, if set, changes its options first.
func StartNATS(t testing.TB, adjust func(*server.Options)) *NATS {
	t.Helper()
	n := &NATS{t: t, options: embedded.NATSOptions(embedded.AnyPort, t.TempDir())}
	if adjust != nil {
		adjust(n.options)
	}
	n.Start()
	n.options.Port = n.Server.Addr().(*net.TCPAddr).Port
	t.Cleanup(n.Stop)
	return n
}

// Start starts a server that was stopped.
func (n *NATS) Start() {
	n.t.Helper()
	var err error
	Eventually(n.t, "the port of NATS, which another test may have been given meanwhile", func() bool {
		n.Server, err = embedded.NATS(n.options.Clone())
		return err == nil || !strings.Contains(err.Error(), "address already in use")
	})
	if err != nil {
		n.t.Fatal(err)
	}
}

// Stop shuts the server down.
func (n *NATS) Stop() {
	if n.Server != nil {
		n.Server.Shutdown()
		n.Server.WaitForShutdown()
	}
}

// Addr is the server's host and port.
func (n *NATS) Addr() string { return "127.0.0.1:" + strconv.Itoa(n.options.Port) }

// URL is the server's address for clients.
func (n *NATS) URL() string { return "nats://" + n.Addr() }

// Connect returns a connection that reconnects for ever and closes with the test.
func (n *NATS) Connect(options ...nats.Option) *nats.Conn {
	n.t.Helper()
	defaults := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond), nats.Timeout(Patience)}
	conn, err := nats.Connect(n.URL(), append(defaults, options...)...)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(conn.Close)
	return conn
}
