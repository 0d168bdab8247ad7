package deadletter_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// An expired token has killed some jobs. Find their group, prove the fix on two, and replay the rest.
func Example() {
	ctx := context.Background()
	conn, client, renewToken, stop := incident(ctx)
	defer stop()

	dlq, err := deadletter.NewClient(conn, client, "")
	if err != nil {
		log.Fatal(err)
	}
	groups, err := dlq.Groups(ctx, deadletter.Selection{})
	if err != nil {
		log.Fatal(err)
	}
	largest := groups[0]
	fmt.Printf("%d jobs died of %s in node %s\n", largest.Count, largest.Class, largest.Node)

	selection, guarded := deadletter.Selection{Group: largest.ID}, deadletter.ReplayOptions{Canary: 2}
	summary, err := dlq.Replay(ctx, selection, guarded)
	fmt.Printf("%v; %d untouched\n", err, summary.Remaining)

	renewToken()
	if summary, err = dlq.Replay(ctx, selection, guarded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Done, "replayed")
	// Output:
	// 10 jobs died of auth in node charge
	// the replay was halted: 2 of 2 canaries died again; 8 untouched
	// 10 replayed
}

// incident starts both servers and a worker, and lets ten jobs die.
func incident(ctx context.Context) (conn *nats.Conn, client *redis.Client, renewToken, stop func()) {
	dir := must(os.MkdirTemp("", "cairn-example"))
	natsServer := must(embedded.NATS(embedded.NATSOptions(embedded.AnyPort, dir)))
	redisServer := must(embedded.Redis(embedded.AnyPort))
	conn, client = must(nats.Connect(natsServer.ClientURL())), redis.NewClient(&redis.Options{Addr: redisServer.Addr()})

	var renewed atomic.Bool
	g := pipeline.New[struct{}]("order")
	g.Start(g.Node("charge", func(context.Context, *struct{}) error {
		if !renewed.Load() {
			return failure.New(failure.Auth, "the token has expired")
		}
		return nil
	}))
	w := must(worker.New(worker.Config{NATS: conn, Redis: client}, g))
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- w.Run(ctx) }()

	producer := must(jobs.NewClient(conn, ""))
	for range 10 {
		must(producer.Wait(ctx, must(producer.Enqueue(ctx, "order", struct{}{}))))
	}
	return conn, client, func() { renewed.Store(true) }, func() {
		cancel()
		<-ended
		conn.Close()
		redisServer.Close()
		natsServer.Shutdown()
		natsServer.WaitForShutdown()
		_ = os.RemoveAll(dir) // it is temporary anyway
	}
}
