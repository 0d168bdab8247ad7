package inflight

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// MemoryLimit is the most memory that the process may use: the least of GOMEMLIMIT, its container's limit and the machine's.
func MemoryLimit() int {
	limit := uint64(min(debug.SetMemoryLimit(-1), math.MaxInt))
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if found, err := source(); err == nil { // an error means that there is no such limit
			limit = min(limit, found)
		}
	}
	return int(limit)
}
