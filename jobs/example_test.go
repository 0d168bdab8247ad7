package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type Order struct {
	Number int    `json:"number"`
	Item   string `json:"item"`
	Cents  int    `json:"cents"`
}

func Example() {
	conn, stop := startShop()
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	client, err := jobs.NewClient(conn, "")
	check(err)
	orders := jobs.Define[Order, Order]("order")
	job, err := orders.Enqueue(ctx, client, Order{Item: "tea"}, jobs.ID("order-42"))
	check(err)
	done, err := job.Wait(ctx)
	check(err)
	fmt.Println(job.ID, done.Cents)
	// Output: order-42 450
}

func ExampleType_EnqueueAll() {
	conn, stop := startShop()
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	client, err := jobs.NewClient(conn, "")
	check(err)
	inputs := []Order{{Number: 1, Item: "tea"}, {Number: 2, Item: "gin"}}
	all, err := jobs.Define[Order, Order]("order").EnqueueAll(ctx, client, inputs, func(o Order) []jobs.Option {
		return []jobs.Option{jobs.ID(fmt.Sprint("order-", o.Number))}
	})
	check(err)
	for _, job := range all {
		done, err := job.Wait(ctx)
		if ended, ok := errors.AsType[*jobs.StatusError](err); ok {
			fmt.Println(job.ID, ended.Record.Status, ended.Record.Failure.Class)
			continue
		}
		check(err)
		fmt.Println(job.ID, done.Cents)
	}
	// Output:
	// order-1 450
	// order-2 dead invalid
}

// startShop starts the servers and a worker, which would be other processes in a real shop.
func startShop() (conn *nats.Conn, stop func()) {
	dir, err := os.MkdirTemp("", "cairn-example-")
	check(err)
	natsServer, err := embedded.NATS(embedded.NATSOptions(embedded.AnyPort, dir))
	check(err)
	redisServer, err := embedded.Redis(embedded.AnyPort)
	check(err)
	conn, err = nats.Connect(natsServer.ClientURL(), nats.Timeout(time.Minute))
	check(err)
	client := redis.NewClient(&redis.Options{Addr: redisServer.Addr()})

	g := pipeline.New[Order]("order")
	g.Start(g.Node("price", func(_ context.Context, o *Order) error {
		if o.Item != "tea" {
			return failure.New(failure.Invalid, "we sell only tea")
		}
		o.Cents = 450
		return nil
	}))
	w, err := worker.New(worker.Config{NATS: conn, Redis: client}, g)
	check(err)
	ctx, drain := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- w.Run(ctx) }()
	return conn, func() {
		drain()
		check(errors.Join(<-stopped, client.Close()))
		conn.Close()
		redisServer.Close()
		natsServer.Shutdown()
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
