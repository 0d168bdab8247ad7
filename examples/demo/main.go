// Command demo runs three orders through a real worker, against a bank and a
// courier that fail. It starts every server itself, on free loopback ports.
//
// order.go is the code that a user of Cairn writes. story.go is what happens.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, 350*time.Millisecond)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// run starts the servers and tells the story. beat sets its pace.
func run(ctx context.Context, out io.Writer, beat time.Duration) error {
	dir, err := os.MkdirTemp("", "cairn-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // the system clears what is left
	natsServer, err := embedded.NATS(embedded.NATSOptions(embedded.AnyPort, dir))
	if err != nil {
		return err
	}
	defer natsServer.Shutdown()
	redisServer, err := embedded.Redis(embedded.AnyPort)
	if err != nil {
		return err
	}
	defer redisServer.Close()

	conn, err := nats.Connect(natsServer.ClientURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	client := redis.NewClient(&redis.Options{Addr: redisServer.Addr(), ContextTimeoutEnabled: true})
	defer client.Close() //nolint:errcheck // nothing is buffered
	return perform(ctx, conn, client, newNarrator(out, beat))
}

// perform runs a worker for as long as the story takes.
func perform(ctx context.Context, conn *nats.Conn, client redis.UniversalClient, n *narrator) error {
	s := &story{narrator: n, provider: newProvider(n.beat, n.aside)}
	api := httptest.NewServer(s.provider)
	defer api.Close()

	var errProducer, errOperator, errEvents error
	s.producer, errProducer = jobs.NewClient(conn, "")
	s.operator, errOperator = deadletter.NewClient(conn, client, "")
	s.events, errEvents = conn.SubscribeSync("cairn.events.>")
	w, err := worker.New(worker.Config{NATS: conn, Redis: client, NodeEvents: true}, orderGraph(api.URL, n.beat))
	if err := errors.Join(err, errProducer, errOperator, errEvents); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	stopped := make(chan error)
	go func() { stopped <- w.Run(ctx) }()
	err = s.tell(ctx)
	stop()
	return errors.Join(err, <-stopped)
}
