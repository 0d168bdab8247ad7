// Command outbox enqueues jobs from PostgreSQL transactions. docs/recipes.md explains it.
//
//	outbox place NUMBER ITEM    stores an order and its job in one transaction
//	outbox relay                moves jobs from the outbox to Cairn
//	outbox                      is the worker
//
// The first two need DATABASE_URL to name a database with the tables of schema.sql.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/worker"
)

func main() {
	commands := map[string]command{"place": placeOrder, "relay": runRelay}
	if len(os.Args) > 1 && commands[os.Args[1]] != nil {
		if err := withDatabase(commands[os.Args[1]], os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	worker.Main(shipGraph(retention, func(_ context.Context, o *order) error {
		fmt.Printf("shipped order %d: %q\n", o.Number, o.Item)
		return nil
	}))
}

type command func(ctx context.Context, db *sql.DB, args []string) error

func withDatabase(run command, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		return errors.New("set DATABASE_URL, such as postgres://localhost/shop")
	}
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	defer db.Close() //nolint:errcheck // the program ends
	return run(ctx, db, args)
}

func placeOrder(ctx context.Context, db *sql.DB, args []string) error {
	if len(args) != 2 {
		return errors.New("usage: outbox place NUMBER ITEM")
	}
	number, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return fmt.Errorf("the order's number is %q; use a whole number", args[0])
	}
	return place(ctx, db, order{Number: number, Item: args[1]})
}

func runRelay(ctx context.Context, db *sql.DB, _ []string) error {
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := jobs.NewClient(conn, "")
	if err != nil {
		return err
	}
	relay{db: db, jobs: client, retention: retention, poll: 200 * time.Millisecond, backoff: 10 * time.Second}.run(ctx)
	return nil
}
