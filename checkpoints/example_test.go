package checkpoints_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type Order struct {
	Total   int64  `json:"total"`
	Receipt string `json:"receipt"`
}

// Which orders wait for an approval, and what has each been charged so far?
func Example() {
	ctx := context.Background()
	conn, client, stop := shopWithAPausedOrder(ctx)
	defer stop()

	reader, err := checkpoints.NewClient(conn, client, "")
	if err != nil {
		log.Fatal(err)
	}
	for listed, err := range reader.Search(ctx, checkpoints.Query{Graph: "order", Status: jobs.Paused}) {
		if err != nil {
			log.Fatal(err)
		}
		job, err := reader.Get(ctx, listed.ID)
		if err != nil {
			log.Fatal(err)
		}
		order, err := checkpoints.State[Order](job)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s has done %v, stands at %v, and has the state %+v\n", job.ID, job.Done, job.Due, order)
		for _, effect := range job.Effects {
			fmt.Printf("%s is %s: %s\n", effect.Name, effect.Status, effect.Result)
		}
	}
	// Output:
	// order-42 has done [charge], stands at [approve], and has the state {Total:450 Receipt:ch_1}
	// charge is done: "ch_1"
}

func orderGraph() *pipeline.Graph[Order] {
	g := pipeline.New[Order]("order")
	charge := g.Node("charge", func(ctx context.Context, o *Order) (err error) {
		o.Receipt, err = idempotency.Do(ctx, "charge", func(context.Context, string) (string, error) { return "ch_1", nil })
		return err
	})
	g.Start(charge).Then(g.Node("approve", func(ctx context.Context, _ *Order) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Ship it?"})
		return err
	}))
	return g
}

func shopWithAPausedOrder(ctx context.Context) (conn *nats.Conn, client *redis.Client, stop func()) {
	dir := must(os.MkdirTemp("", "cairn-example"))
	natsServer := must(embedded.NATS(embedded.NATSOptions(embedded.AnyPort, dir)))
	redisServer := must(embedded.Redis(embedded.AnyPort))
	conn, client = must(nats.Connect(natsServer.ClientURL())), redis.NewClient(&redis.Options{Addr: redisServer.Addr()})

	stopWorker := runWorker(ctx, worker.Config{NATS: conn, Redis: client})
	defer stopWorker()
	producer := must(jobs.NewClient(conn, ""))
	must(producer.Wait(ctx, must(producer.Enqueue(ctx, "order", Order{Total: 450}, jobs.ID("order-42")))))
	return conn, client, func() {
		conn.Close()
		redisServer.Close()
		natsServer.Shutdown()
		natsServer.WaitForShutdown()
		_ = os.RemoveAll(dir) // it is temporary anyway
	}
}

func runWorker(ctx context.Context, config worker.Config) (stop func()) {
	w := must(worker.New(config, orderGraph()))
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- w.Run(ctx) }()
	return func() {
		cancel()
		<-ended
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
