package testenv

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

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
// Scripts then travel one by one, so name in except those that are of no interest.
func InterceptScripts(client redis.UniversalClient, handle func(Script) error, except ...string) {
	client.AddHook(&interceptor{handle: handle, except: except})
}

type interceptor struct {
	handle func(Script) error
	except []string
	passed sync.Map // the hashes of the scripts in except
}

func (*interceptor) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*interceptor) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (i *interceptor) wants(cmd redis.Cmder) bool {
	switch cmd.Name() {
	case "evalsha":
		_, passed := i.passed.Load(cmd.Args()[1])
		return !passed
	case "eval":
		s := scriptOf(cmd, nil)
		if !slices.Contains(i.except, s.Name) {
			return true
		}
		i.passed.Store(redis.NewScript(s.Source).Hash(), true)
	}
	return false
}

func (i *interceptor) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) (first error) {
		var others []redis.Cmder
		for _, cmd := range cmds {
			switch {
			case !i.wants(cmd):
				others = append(others, cmd)
				continue
			case cmd.Name() == "evalsha":
				cmd.SetErr(redis.ErrNoScript) // which makes the client send the source
			default:
				cmd.SetErr(i.handle(scriptOf(cmd, func() error { return next(ctx, []redis.Cmder{cmd}) })))
			}
			first = cmp.Or(first, cmd.Err())
		}
		if len(others) > 0 {
			first = cmp.Or(first, next(ctx, others))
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
