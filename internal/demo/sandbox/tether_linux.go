package sandbox

import (
	"os/exec"
	"syscall"
)

// startTethered starts cmd in a new process group, and has the kernel kill it
// when the calling thread ends. release kills what is left of the group.
func startTethered(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, nil
}
