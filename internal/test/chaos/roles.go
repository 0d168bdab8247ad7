//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/topology"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// The program runs itself as each worker, so that workers can be killed.
const roleVariable = "CHAOS_ROLE"

// role is a worker's settings.
type role struct {
	Worker, Provider, NATS string
	Redis                  topology.RedisAddress
	Release                int
	Lease                  time.Duration
}

// playRole returns only if this process is no worker. adjust gets its Redis client.
func playRole(adjust func(redis.UniversalClient)) {
	text := os.Getenv(roleVariable)
	if text == "" {
		return
	}
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		log.Fatal(err)
	}
	if err := r.work(adjust); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func (r role) connect() (*nats.Conn, redis.UniversalClient, error) {
	conn, err := nats.Connect(r.NATS,
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond))
	if err != nil {
		return nil, nil, err
	}
	return conn, r.Redis.Client(func(o *redis.UniversalOptions) { o.DialerRetries = 1 }), nil
}

func (r role) work(adjust func(redis.UniversalClient)) error {
	conn, client, err := r.connect()
	if err != nil {
		return err
	}
	adjust(client)
	logger := zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Str("process", r.Worker).Logger()
	// The drain is shorter than a call, so that it cuts some off.
	w, err := worker.New(worker.Config{NATS: conn, Redis: client, Lease: r.Lease, Drain: latency / 2, Logger: &logger}, r.graph())
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return w.Run(ctx)
}

// The graph's nodes, in order.
const (
	reserve = iota // a plain call, which the provider fails once for some jobs
	charge         // a keyed effect
	notify         // an at-most-once effect
	finish         // a plain call
	nodeCount
)

const graphName = "order"

var nodeNames = [nodeCount]string{"reserve", "charge", "notify", "finish"}

// order is a job's state. Each try of a node adds a random mark, and shows the
// provider the mark before its own. So the log tells which tries were committed.
type order struct {
	Job   int      `json:"job"`
	Marks []string `json:"marks" merge:"append"`
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

func (r role) graph() *pipeline.Graph[order] {
	// No node has an attempt to spare, so one that a fault spends kills its job.
	g := pipeline.New[order](graphName, pipeline.Retry(failure.Policy{Attempts: 1}))
	retry := pipeline.Retry(failure.Policy{Attempts: 2, Backoff: time.Second}) // long enough to give up the slot
	// Each release renames the node that charges. All but the first have a node before it, which older workers lack.
	names := []string{nodeNames[charge]}
	for release := range r.Release {
		names = append(names, fmt.Sprint(nodeNames[charge], "-", release+1))
	}
	before := g.Start(g.Node(nodeNames[reserve], r.node(reserve), retry))
	if r.Release > 0 {
		before = before.Then(g.Node("audit", nil))
	}
	before.Then(g.Node(names[r.Release], r.node(charge), pipeline.Was(names[:r.Release]...))).
		Then(g.Node(nodeNames[notify], r.node(notify))).
		Then(g.Node(nodeNames[finish], r.node(finish)))
	return g
}

func (r role) node(node int) func(context.Context, *order) error {
	return func(ctx context.Context, o *order) (err error) {
		c := call{Job: o.Job, Node: node, Worker: r.Worker}
		if len(o.Marks) > 0 {
			c.After = o.Marks[len(o.Marks)-1]
		}
		o.Marks = append(o.Marks, rand.Text()[:10])
		send := func(ctx context.Context, key string) (bool, error) {
			c.Key = key
			return true, r.send(ctx, c)
		}
		switch node {
		case charge:
			_, err = idempotency.Do(ctx, "charge", send)
		case notify:
			_, err = idempotency.Do(ctx, "notify", send, idempotency.AtMostOnce())
		default:
			err = r.send(ctx, c)
		}
		return err
	}
}

func (r role) send(ctx context.Context, c call) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.Provider, bytes.NewReader(jsonx.Must(c)))
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return failure.HTTP(response.StatusCode, response.Header, nil)
	}
	return nil
}
