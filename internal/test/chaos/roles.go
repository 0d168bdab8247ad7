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
	"strings"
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
	w, err := worker.New(worker.Config{NATS: conn, Redis: client, Lease: r.Lease, Drain: latency / 2, Logger: &logger},
		r.graph(graphName), r.graph(sagaName), ordered(r.graph(graphName+inLine)), ordered(r.graph(sagaName+inLine)), clockGraph())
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
	refund = nodeCount // a saga's undo of its charge
)

// A saga is an order whose charge has an undo, and whose last node waits for two signals.
const (
	graphName  = "order"
	sagaName   = "saga"
	signalName = "step"
)

func isSaga(job int) bool { return job%2 == 1 }

var nodeNames = [...]string{"reserve", "charge", "notify", "finish", "refund"}

// order is a job's state. Each try of a node adds a random mark, and shows the
// provider the mark before its own. So the log tells which tries were committed.
type order struct {
	Job   int      `json:"job"`
	Key   string   `json:"key,omitempty"`
	Marks []string `json:"marks" merge:"append"`
	Heard []int    `json:"heard"` // the data of a saga's signals
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

func (r role) graph(name string) *pipeline.Graph[order] {
	// No node has an attempt to spare, so one that a fault spends kills its job.
	g := pipeline.New[order](name, pipeline.Retry(failure.Policy{Attempts: 1}))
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
	pay := g.Node(names[r.Release], r.node(charge), pipeline.Was(names[:r.Release]...))
	if strings.HasPrefix(name, sagaName) {
		pay.Undo(g.Node(nodeNames[refund], r.refund))
	}
	before.Then(pay).
		Then(g.Node(nodeNames[notify], r.node(notify))).
		Then(g.Node(nodeNames[finish], r.node(finish)))
	return g
}

func (r role) node(node int) func(context.Context, *order) error {
	return func(ctx context.Context, o *order) (err error) {
		if node == finish && isSaga(o.Job) {
			if err := listen(ctx, o); err != nil {
				return err
			}
		}
		c := call{Job: o.Job, Node: node, Worker: r.Worker}
		if len(o.Marks) > 0 {
			c.After = o.Marks[len(o.Marks)-1]
		}
		o.Marks = append(o.Marks, rand.Text()[:10])
		switch node {
		case charge:
			err = r.effect(ctx, o, "charge", c)
		case notify:
			err = r.effect(ctx, o, "notify", c, idempotency.AtMostOnce())
		default:
			err = r.send(ctx, c)
		}
		return err
	}
}

func listen(ctx context.Context, o *order) error {
	for _, name := range []string{"first", "second"} {
		signal, err := pipeline.Receive(ctx, pipeline.Wait[int]{Signals: []string{signalName}, Name: name})
		if err != nil {
			return err
		}
		o.Heard = append(o.Heard, signal.Data)
	}
	return nil
}

// refund shows the provider the key of the charge that it takes back.
func (r role) refund(ctx context.Context, o *order) error {
	charged, err := idempotency.Undone[bool](ctx, "charge")
	if err != nil {
		return err
	}
	return r.effect(ctx, o, "refund", call{Job: o.Job, Node: refund, Worker: r.Worker, After: charged.Key})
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
