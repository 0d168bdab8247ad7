package doctor

import (
	"slices"
	"testing"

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
