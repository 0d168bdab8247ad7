package servers

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"
)

// client connects only when it is used, which no test here does.
func client(t *testing.T, args ...string) redis.UniversalClient {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	r := addRedis(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	c, err := r.Client()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestRedisModes(t *testing.T) {
	single := client(t, "--redis", "rediss://u:old@127.0.0.1:1/3", "--redis-password", "new").(*redis.Client).Options()
	if single.TLSConfig == nil || single.Username != "u" || single.Password != "new" || single.DB != 3 || !single.ContextTimeoutEnabled {
		t.Errorf("the single client has %+v", single)
	}
	if plain := client(t, "--redis", "127.0.0.1:1").(*redis.Client).Options(); plain.TLSConfig != nil || plain.Addr != "127.0.0.1:1" {
		t.Errorf("a bare address gave %+v", plain)
	}
	cluster := client(t, "--redis-mode", "cluster", "--redis", "rediss://127.0.0.1:1?addr=127.0.0.1:2").(*redis.ClusterClient).Options()
	if !slices.Equal(cluster.Addrs, []string{"127.0.0.1:1", "127.0.0.1:2"}) || cluster.TLSConfig == nil || cluster.TLSConfig.ServerName != "" {
		t.Errorf("the cluster client has %+v", cluster)
	}
	sentinel := client(t, "--redis-mode", "sentinel", "--redis-master", "main", "--redis", "redis://:theirs@127.0.0.1:1", "--redis-password", "ours")
	if o := sentinel.(*redis.Client).Options(); o.Password != "ours" || !o.ContextTimeoutEnabled {
		t.Errorf("the sentinel client has %+v", o)
	}
}
