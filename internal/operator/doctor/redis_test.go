package doctor

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/store"
)

// A worker that starts during a failover may still take the old primary for one.
func TestAReplicaThatLoadsASnapshotIsNotSaidToLoseData(t *testing.T) {
	for role, want := range map[string]bool{"master": true, "slave": false} {
		found := judgeRedis("Redis", store.Info{"role": role, "maxmemory_policy": "noeviction", "aof_enabled": "0", "connected_slaves": "0"}, Needs{})
		if slices.ContainsFunc(found, func(f Finding) bool { return f.LosesData }) != want {
			t.Errorf("%s: %v", role, found)
		}
	}
}

// restarting answers INFO as Redis 7.0 does while it reads its append-only log.
type restarting struct{ redis.UniversalClient }

func (restarting) Info(context.Context, ...string) *redis.StringCmd {
	return redis.NewStringResult("role:master\r\nloading:1\r\naof_enabled:0\r\nmaxmemory_policy:noeviction\r\nconnected_slaves:0\r\n", nil)
}

func TestAServerThatIsLoadingIsNotJudged(t *testing.T) {
	if found, err := examineServer(t.Context(), restarting{}, "Redis", Needs{}); err == nil || !strings.Contains(err.Error(), "loading") {
		t.Errorf("got %v, %v", found, err)
	}
}
