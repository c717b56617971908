package sandbox

import (
	"os/exec"
	"syscall"
)

// startChild starts cmd in a new process group, and has the kernel kill it
// when the calling thread ends. cleanUp kills what is left of the group.
func startChild(cmd *exec.Cmd) (cleanUp func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, nil
}
