package topology

import (
	"strings"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name by which the sentinels know their master.
const MasterName = "main"

// RedisAddress is all that a client needs. It can go to another process as JSON.
type RedisAddress struct {
	Mode Mode
	// Addrs are the sentinels in Sentinel mode, and otherwise every node.
	Addrs []string
}

// Client returns a new client, with go-redis's defaults and ContextTimeoutEnabled. The caller closes it.
func (a RedisAddress) Client(adjust ...func(*redis.UniversalOptions)) redis.UniversalClient {
	// go-redis shuffles the addresses that it is given.
	options := &redis.UniversalOptions{Addrs: append([]string(nil), a.Addrs...), ContextTimeoutEnabled: true}
	if a.Mode == Sentinel {
		options.MasterName = MasterName
	}
	for _, change := range adjust {
		change(options)
	}
	return redis.NewUniversalClient(options)
}

// URL is the value for --redis.
func (a RedisAddress) URL() string {
	url := "redis://" + a.Addrs[0]
	if len(a.Addrs) > 1 {
		url += "?addr=" + strings.Join(a.Addrs[1:], "&addr=")
	}
	return url
}

// Flags are the arguments with which Cairn's commands reach this Redis.
func (a RedisAddress) Flags() []string {
	flags := []string{"--redis", a.URL(), "--redis-mode", string(a.Mode)}
	if a.Mode == Sentinel {
		flags = append(flags, "--redis-master", MasterName)
	}
	return flags
}
