package topology

import (
	"os/exec"
	"syscall"
)

// EndWithParent keeps a child from outliving a test binary that panics or times out.
func EndWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
