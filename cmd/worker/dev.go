package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/embedded"
	"github.com/cairn/cairn/internal/serve"
)

// dev is the servers that --dev runs inside the process.
type dev struct {
	on                            bool
	natsPort, redisPort, pagePort uint16
	flags                         *pflag.FlagSet
	cleanups                      []func()
}

func addDev(flags *pflag.FlagSet) *dev {
	d := &dev{flags: flags}
	flags.BoolVar(&d.on, "dev", false, "run NATS and Redis in this process, on loopback, unless --nats or --redis names one; serve the page; and reload graph files that change")
	flags.Uint16Var(&d.natsPort, "dev-nats-port", 4222, "the `port` of --dev's NATS; 0 for any")
	flags.Uint16Var(&d.redisPort, "dev-redis-port", 6379, "the `port` of --dev's Redis; 0 for any")
	flags.Uint16Var(&d.pagePort, "dev-page-port", 7480, "the `port` of --dev's page and HTTP API; 0 for any, as when the default is taken")
	return d
}

// start starts each server that the user did not name, and points where at it.
func (d *dev) start(where *servers.Flags, log zerolog.Logger) error {
	ownNATS, errNATS := d.runs("nats")
	ownRedis, errRedis := d.runs("redis")
	err := cmp.Or(errNATS, errRedis)
	if err != nil {
		return err
	}
	if ownNATS {
		if where.NATS.URL, err = d.startNATS(); err != nil {
			return fmt.Errorf("%w; to use a NATS that is running, name it with --nats, or else set --dev-nats-port", err)
		}
		log.Warn().Str("url", where.NATS.URL).Msg("embedded NATS started; its data lasts only as long as this process")
	}
	if ownRedis {
		redis, err := embedded.Redis(int(d.redisPort))
		if err != nil {
			return fmt.Errorf("%w; to use a Redis that is running, name it with --redis, or else set --dev-redis-port", err)
		}
		d.cleanups, where.Redis.URL = append(d.cleanups, redis.Close), "redis://"+redis.Addr()
		log.Warn().Str("url", where.Redis.URL).Msg("embedded Redis started; its data lasts only as long as this process")
	}
	return nil
}

// runs reports whether --dev starts the server. A port that was typed outranks an address in a variable.
func (d *dev) runs(server string) (bool, error) {
	address, port := d.flags.Lookup(server), d.flags.Lookup("dev-"+server+"-port")
	if cli.Typed(address) && cli.Typed(port) {
		return false, cli.Usagef("--%s names a server that is running, and --%s starts one; choose one", address.Name, port.Name)
	}
	return !address.Changed || cli.Typed(port), nil
}

func (d *dev) startNATS() (url string, err error) {
	dir, err := os.MkdirTemp("", "cairn-dev-")
	if err != nil {
		return "", err
	}
	d.cleanups = append(d.cleanups, func() { _ = os.RemoveAll(dir) }) // the system clears what is left
	server, err := embedded.NATS(embedded.NATSOptions(int(d.natsPort), dir))
	if err != nil {
		return "", err
	}
	d.cleanups = append(d.cleanups, server.Shutdown)
	return server.ClientURL(), nil
}

// servePage runs what `cairn serve` does, on loopback, until the returned function is called.
func (d *dev) servePage(both *servers.Servers, log zerolog.Logger) (stop func(), err error) {
	config := serve.Config{
		Address: fmt.Sprintf("127.0.0.1:%d", d.pagePort), NATS: both.NATS, Redis: both.Redis, Namespace: string(both.Operator.Namespace),
		Domain: both.Operator.JS.Options().Domain,
		Access: serve.Access{ProducerToken: os.Getenv("CAIRN_PRODUCER_TOKEN"), OperatorToken: os.Getenv("CAIRN_OPERATOR_TOKEN")},
		Logger: log,
	}
	server, err := serve.Listen(config)
	if err != nil && !d.flags.Changed("dev-page-port") {
		// Nothing depends on the page's port, so a second worker need not fail over it.
		config.Address = "127.0.0.1:0"
		server, err = serve.Listen(config)
	}
	if err != nil {
		return nil, fmt.Errorf("serving --dev's page: %w", err)
	}
	log.Info().Str("url", server.URL()).Msg("serving the page and the HTTP API")
	ctx, cancel := context.WithCancel(context.Background()) // it stays up during the drain
	var running sync.WaitGroup
	running.Go(func() {
		if err := server.Run(ctx); err != nil {
			log.Error().Err(err).Msg("the page has stopped")
		}
	})
	return func() {
		cancel()
		running.Wait()
	}, nil
}

func (d *dev) stop() {
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
}
