// Package serve is `cairn serve`: the HTTP API, the operator's page, and the
// upkeep that must go on while no worker is alive.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/takers"
	"github.com/cairn/cairn/internal/telemetry/metrics"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/schedules"
)

// DefaultAddress is where the page is unless told otherwise.
const DefaultAddress = "127.0.0.1:8080"

// DefaultRetention matches a worker's.
const DefaultRetention = 24 * time.Hour

// stopLimit is how long requests in flight get at shutdown.
const stopLimit = 10 * time.Second

// Config describes a server. The caller keeps the connections and closes them.
type Config struct {
	Address   string
	NATS      *nats.Conn
	Redis     redis.UniversalClient
	Namespace string
	Domain    string // JetStream's
	Access    Access
	// Retention is how long the id of a job that was cancelled unseen is kept.
	Retention time.Duration
	Mail      store.MailLimits
	Logger    zerolog.Logger
}

// Server is one namespace over HTTP.
type Server struct {
	config    Config
	operator  *operator.Client
	producer  *jobs.Client
	dead      *deadletter.Client
	schedules *schedules.Client
	deps      *deps.Deps
	takers    *takers.Service
	signals   metrics.Signals
	listener  net.Listener
	log       zerolog.Logger
	// outageLog is for errors that repeat for as long as a server is away.
	outageLog zerolog.Logger
	// stopping ends at shutdown, and with it the requests that could otherwise last for minutes.
	stopping context.Context
	stop     context.CancelFunc
	outages  outages
}

// Listen checks the configuration and opens its address, which Run closes. It does not talk to the servers.
func Listen(config Config) (*Server, error) {
	if err := config.Access.Check(config.Address); err != nil {
		return nil, err
	}
	config.Retention = cmp.Or(config.Retention, DefaultRetention)
	s := &Server{config: config, log: config.Logger, signals: metrics.NewSignals()}
	s.outageLog = s.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	var err error
	if s.operator, err = operator.NewWithDomain(config.NATS, config.Redis, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	if s.producer, err = jobs.NewClientWithDomain(config.NATS, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	if s.dead, err = deadletter.NewClientWithDomain(config.NATS, config.Redis, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	if s.schedules, err = schedules.NewClientWithDomain(config.NATS, config.Redis, config.Namespace, config.Domain); err != nil {
		return nil, err
	}
	s.deps = deps.New(config.Redis, s.operator.Namespace)
	s.takers = takers.New(s.operator.Client, func(err error) { s.outageLog.Warn().Err(err).Msg("cannot serve tasks") })
	if s.listener, err = net.Listen("tcp", config.Address); err != nil {
		return nil, err
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// URL is where a browser on this machine finds the page.
func (s *Server) URL() string {
	address := *s.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

// Run serves until ctx ends or the connection to NATS is closed for good, and then lets requests in flight finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.stop()
	stopServing, err := s.operator.ServeProducers(func(err error) { s.outageLog.Warn().Err(err).Msg("cannot answer a request over NATS") })
	if err != nil {
		return errors.Join(fmt.Errorf("answering over NATS: %w", err), s.listener.Close())
	}
	defer stopServing()
	stopTakers, err := s.takers.ServeNATS()
	if err != nil {
		return errors.Join(err, s.listener.Close())
	}

	server := &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      writeLimit,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          log.New(s.log, "", 0),
	}
	var upkeep sync.WaitGroup
	upkeep.Go(func() { s.repair(s.stopping) })
	upkeep.Go(func() { s.takers.Sweep(s.stopping, true); stopTakers() })
	courier := handover.Courier{Mail: handover.Mail{Client: s.operator.Client, Store: s.operator.Store}, Limits: s.config.Mail, Log: s.log, Count: s.signals.Count}
	upkeep.Go(func() { courier.Run(s.stopping) })
	upkeep.Go(func() { s.operator.FireSchedules(s.stopping, s.log) })
	upkeep.Go(func() {
		s.dead.CarryOn(s.stopping, func(err error) { s.outageLog.Warn().Err(err).Msg("cannot carry a rollout on") })
	})
	upkeep.Go(func() { s.operator.Store.WatchReplicas(s.stopping) })
	closed := s.config.NATS.StatusChanged(nats.CLOSED)
	defer s.config.NATS.RemoveStatusListener(closed)
	served := make(chan error, 1)
	go func() { served <- server.Serve(s.listener) }()
	select {
	case err = <-served:
	case <-closed:
		err = errors.Join(nats.ErrConnectionClosed, s.config.NATS.LastError()) // only a new process gets another
	case <-ctx.Done():
	}

	s.stop()
	upkeep.Wait()
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit)
	defer cancel()
	if server.Shutdown(bounded) != nil {
		s.log.Warn().Msgf("closing connections that are still busy after %s", stopLimit)
		return errors.Join(err, server.Close())
	}
	return err
}
