package testenv

import (
	"os/exec"

	"github.com/cairn/cairn/internal/test/topology"
)

// EndWithParent keeps a child from outliving a test binary that panics or times out.
func EndWithParent(cmd *exec.Cmd) { topology.EndWithParent(cmd) }
