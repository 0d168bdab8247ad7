package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Ping fails if Redis does not answer, and with ErrWrongMode if the client is of a kind that cannot reach every shard.
func (s *Store) Ping(ctx context.Context) error {
	if err := s.client.Ping(ctx).Err(); err != nil || s.cluster != nil {
		return cmp.Or(s.wrongMode(err), lasting(err), err)
	}
	pipe := s.client.Pipeline()
	for _, prefix := range s.prefixes {
		pipe.Exists(ctx, prefix+"probe")
	}
	replies, err := pipe.Exec(ctx)
	if unknownCommand(err) {
		return fmt.Errorf("%w: the server holds no data, and is most likely a sentinel; use --redis-mode sentinel and --redis-master, or redis.NewFailoverClient", ErrWrongMode)
	}
	for _, reply := range replies { // other failures are left to the calls that follow
		if refusal := s.wrongMode(reply.Err()); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Migrating reports whether the slot of a shard is half moved, so that Redis Cluster refuses its scripts.
func (s *Store) Migrating(ctx context.Context) bool {
	if s.cluster == nil {
		return false
	}
	pipe := s.client.Pipeline()
	for _, prefix := range s.prefixes {
		loadScript.usual.Eval(ctx, pipe, []string{prefix + "probe", prefix + "probe:other"})
	}
	replies, _ := pipe.Exec(ctx) // each has its own error
	return slices.ContainsFunc(replies, func(reply redis.Cmder) bool { return redis.IsTryAgainError(reply.Err()) })
}

// wrongMode returns nil for any other error.
func (s *Store) wrongMode(err error) error {
	if _, moved := redis.IsMovedError(err); moved && s.cluster == nil {
		return fmt.Errorf("%w: the server is one node of a Redis Cluster; use --redis-mode cluster, or redis.NewClusterClient", ErrWrongMode)
	}
	if err != nil && strings.Contains(err.Error(), "cluster support disabled") {
		return fmt.Errorf("%w: the server is no Redis Cluster; leave out --redis-mode cluster, or use redis.NewClient", ErrWrongMode)
	}
	return nil
}

// probes has each command that Cairn needs, in a form that leaves nothing behind. K stands for a key that holds
// no data. Redis checks the number of arguments, then the permission, and only then what they say.
var probes = struct{ all, operator []string }{
	all: []string{
		"time", "eval return 0", "evalsha 0 0", "exists K", "sadd K m", "del K", "pexpire K 1", "pttl K", "get K", "getrange K 0 0", "set K v XX",
		"hget K f", "hmget K f", "hgetall K", "hexists K f", "hset K f v f", "hdel K f", "zadd K XX 0 m", "zrem K m", "zcard K", "zscore K m",
		"zrange K 0 0", "zrangebyscore K 0 0", "zremrangebyscore K 0 0", "info server", "wait 0 1",
	},
	operator: []string{"hlen K", "smembers K", "srem K m", "zcount K 0 0", "zscan K 0"},
}

// Denied returns the rules of an ACL that the user lacks, such as "+wait". operator says that it needs an operator's.
func (s *Store) Denied(ctx context.Context, operator bool) ([]string, error) {
	commands := probes.all
	if operator {
		commands = slices.Concat(commands, probes.operator)
	}
	var mu sync.Mutex
	var rules []string
	err := s.eachPrimary(ctx, func(p *primary, client redis.UniversalClient) error {
		pipe, key := client.Pipeline(), p.prefix+"probe"
		for _, command := range commands {
			var args []any
			for word := range strings.FieldsSeq(command) {
				if word == "K" {
					word = key
				}
				args = append(args, word)
			}
			pipe.Do(ctx, args...)
		}
		replies, _ := pipe.Exec(ctx) // each has its own error
		mu.Lock()
		defer mu.Unlock()
		for _, reply := range replies {
			err := reply.Err()
			switch _, answered := errors.AsType[redis.Error](err); {
			case err != nil && !answered:
				return err
			case !errors.Is(lasting(err), ErrDenied):
			case strings.Contains(err.Error(), "access"):
				rules = append(rules, "~"+string(s.namespace)+":*")
			default:
				rules = append(rules, "+"+reply.Name())
			}
		}
		return nil
	})
	return slices.Compact(slices.Sorted(slices.Values(rules))), err
}
