package engine_test

import (
	"testing"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/engine/storetest"
)

func TestMemoryPassesTheStoreSuite(t *testing.T) {
	storetest.Run(t, func(*testing.T) (engine.Store, func() engine.Records) {
		m := &engine.Memory{}
		return m, m.Records
	})
}
