// Package embedded starts servers inside the process, on loopback, for
// `worker --dev`, the demo and tests. No library package may import it.
package embedded

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// AnyPort lets the system choose a port.
const AnyPort = 0

// NATSOptions are the settings of a lone JetStream server that stores in dir.
func NATSOptions(port int, dir string) *server.Options {
	if port == AnyPort {
		port = server.RANDOM_PORT
	}
	return &server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true}
}

// NATS starts a real nats-server, and returns once it takes connections.
func NATS(options *server.Options) (*server.Server, error) {
	if options.Port > 0 {
		// The server would only log this, and then never become ready.
		probe, err := net.Listen("tcp", net.JoinHostPort(options.Host, strconv.Itoa(options.Port)))
		if err != nil {
			return nil, fmt.Errorf("starting NATS: %w", err)
		}
		_ = probe.Close()
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("starting NATS: it did not become ready")
	}
	return s, nil
}

// Redis starts a miniredis, which keeps nothing when the process ends.
func Redis(port int) (*miniredis.Miniredis, error) {
	m := miniredis.NewMiniRedis()
	if err := m.StartAddr("127.0.0.1:" + strconv.Itoa(port)); err != nil {
		return nil, fmt.Errorf("starting Redis: %w", err)
	}
	go expire(m)
	return m, nil
}

// expire stands in for ClockTTL, which sorts every key at each command. A key may expire a tick early or late.
func expire(m *miniredis.Miniredis) {
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case now := <-ticker.C:
			m.FastForward(now.Sub(last))
			last = now
		case <-m.Ctx.Done():
			return
		}
	}
}
