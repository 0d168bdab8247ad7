package sim_test

import (
	"testing"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/test/storetest"
)

func TestMemoryPassesTheStoreSuite(t *testing.T) {
	storetest.Run(t, func(*testing.T) (engine.Store, func() record.Records) {
		m := &sim.Memory{}
		return m, m.Records
	})
}
