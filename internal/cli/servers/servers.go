// Package servers connects a command to both NATS and Redis.
package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/sethvargo/go-retry"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/store"
)

// Flags says where both servers are.
type Flags struct {
	NATS  *cli.NATS
	Redis *Redis
}

// AddFlags adds the flags of both servers, and --namespace.
func AddFlags(flags *pflag.FlagSet) *Flags {
	return &Flags{NATS: cli.AddNATS(flags), Redis: addRedis(flags)}
}

// Servers is a namespace on both servers.
type Servers struct {
	NATS     *nats.Conn
	Redis    redis.UniversalClient
	Operator *operator.Client
}

// Connect is for a command that does one thing: it fails at once if a server is unreachable.
func (f *Flags) Connect(ctx context.Context) (*Servers, error) {
	s, err := f.open(zerolog.Nop(), func() (*nats.Conn, error) { return f.NATS.Connect("cairn") })
	if err != nil {
		return nil, err
	}
	if err := f.Redis.Ping(ctx, s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// With returns a command's RunE that connects, calls run and closes.
func (f *Flags) With(run func(cmd *cobra.Command, s *Servers, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := f.Connect(cmd.Context())
		if err != nil {
			return err
		}
		defer s.Close()
		return run(cmd, s, args)
	}
}

// Completion offers the words that list finds on the servers, for a command's first argument.
// A shell must not hang, so it gives up soon and says nothing of errors.
func (f *Flags) Completion(list func(ctx context.Context, c *operator.Client, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || cli.ReadEnv(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		s, err := f.Connect(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer s.Close()
		return list(ctx, s.Operator, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// Keep is for a command that keeps running. It returns at once, even if a server
// is not up yet, and its connections try for ever. name is what NATS's monitoring shows.
func (f *Flags) Keep(name string, log zerolog.Logger) (*Servers, error) {
	return f.open(log, func() (*nats.Conn, error) { return f.NATS.Keep(name, log) })
}

// Await returns once both servers answer, and logs what it waits for. Refused
// credentials and a wrong --redis-mode are errors, since waiting does not mend them.
func (f *Flags) Await(ctx context.Context, s *Servers, log zerolog.Logger) error {
	seldom := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	err := retry.Do(ctx, retry.NewConstant(250*time.Millisecond), func(ctx context.Context) error {
		err, ofNATS := f.Redis.Ping(ctx, s), s.NATS.LastError()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case s.NATS.IsClosed(), cli.RefusedByNATS(ofNATS) && !s.NATS.IsConnected():
			return f.NATS.Explain(ofNATS)
		case redis.IsAuthError(err), errors.Is(err, store.ErrWrongMode), errors.Is(err, store.ErrDenied):
			return err
		case err != nil:
			seldom.Warn().Msgf("%v; trying again", err)
			return retry.RetryableError(err)
		case !s.NATS.IsConnected():
			return retry.RetryableError(nats.ErrDisconnected) // the connection logs its own tries
		}
		return nil
	})
	return cmp.Or(ctx.Err(), err)
}

func (f *Flags) open(log zerolog.Logger, connect func() (*nats.Conn, error)) (*Servers, error) {
	redis.SetLogger(redisLog{log})
	client, err := f.Redis.Client()
	if err != nil {
		return nil, err
	}
	s := &Servers{Redis: client}
	if s.NATS, err = connect(); err == nil {
		s.Operator, err = operator.NewWithDomain(s.NATS, client, f.NATS.Namespace, f.NATS.Domain)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close sends what is buffered and closes both connections. It does not wait long for a server that hangs.
func (s *Servers) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if s.NATS != nil {
			s.NATS.Close()
		}
		_ = s.Redis.Close() // nothing is buffered
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// redisLog takes go-redis's own lines, which repeat errors that callers report better.
type redisLog struct{ log zerolog.Logger }

func (r redisLog) Printf(_ context.Context, format string, args ...any) {
	r.log.Debug().Msg(fmt.Sprintf(format, args...))
}
