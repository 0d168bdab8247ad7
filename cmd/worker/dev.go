package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/embedded"
)

// dev is the servers that --dev runs inside the process.
type dev struct {
	on                  bool
	natsPort, redisPort uint16
	flags               *pflag.FlagSet
	cleanups            []func()
}

func addDev(flags *pflag.FlagSet) *dev {
	d := &dev{flags: flags}
	flags.BoolVar(&d.on, "dev", false, "run NATS and Redis in this process, on loopback, unless --nats or --redis names one")
	flags.Uint16Var(&d.natsPort, "dev-nats-port", 4222, "the `port` of --dev's NATS; 0 for any")
	flags.Uint16Var(&d.redisPort, "dev-redis-port", 6379, "the `port` of --dev's Redis; 0 for any")
	return d
}

// start starts each server that the user did not name, and points where at it.
func (d *dev) start(where *servers.Flags, log zerolog.Logger) error {
	var err error
	if !d.flags.Changed("nats") {
		if where.NATS.URL, err = d.startNATS(); err != nil {
			return fmt.Errorf("%w; to use a NATS that is running, name it with --nats, or else set --dev-nats-port", err)
		}
		log.Warn().Str("url", where.NATS.URL).Msg("embedded NATS started; its data lasts only as long as this process")
	}
	if !d.flags.Changed("redis") {
		redis, err := embedded.Redis(int(d.redisPort))
		if err != nil {
			return fmt.Errorf("%w; to use a Redis that is running, name it with --redis, or else set --dev-redis-port", err)
		}
		d.cleanups, where.Redis.URL = append(d.cleanups, redis.Close), "redis://"+redis.Addr()
		log.Warn().Str("url", where.Redis.URL).Msg("embedded Redis started; its data lasts only as long as this process")
	}
	return nil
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

func (d *dev) stop() {
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
}
