package testenv

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Script is one run of a Lua script on its way to Redis.
type Script struct {
	// Name is from the script's first line, "-- cairn:NAME". Other scripts have none.
	Name   string
	Source string
	Args   []any // the whole command
	// Send runs a source with the script's keys and arguments. The last reply is the one that the client gets.
	Send func(source string) error
}

// InterceptScripts hands each script that a client pipelines to handle, which
// may send it, change it, repeat it or drop it. Its error replaces the reply.
func InterceptScripts(client redis.UniversalClient, handle func(Script) error) {
	client.AddHook(interceptor(handle))
}

type interceptor func(Script) error

func (interceptor) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (interceptor) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (handle interceptor) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	other := func(cmd redis.Cmder) bool { return !strings.HasPrefix(cmd.Name(), "eval") }
	return func(ctx context.Context, cmds []redis.Cmder) (first error) {
		if slices.ContainsFunc(cmds, other) {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			// Refusing the hash makes the client send the source.
			var err error = redis.ErrNoScript
			if cmd.Name() == "eval" {
				err = handle(scriptOf(cmd, func() error { return next(ctx, []redis.Cmder{cmd}) }))
			}
			if cmd.SetErr(err); first == nil {
				first = err
			}
		}
		return first
	}
}

func scriptOf(cmd redis.Cmder, send func() error) Script {
	s := Script{Args: cmd.Args()}
	s.Source, _ = cmd.Args()[1].(string)
	if rest, named := strings.CutPrefix(s.Source, "-- cairn:"); named {
		s.Name, _, _ = strings.Cut(rest, "\n")
	}
	s.Send = func(source string) error {
		cmd.Args()[1] = source
		return send()
	}
	return s
}
