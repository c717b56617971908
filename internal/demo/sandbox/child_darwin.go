package sandbox

import (
	"errors"
	"os/exec"
	"syscall"
)

// startChild starts cmd in a new process group. macOS has no parent-death
// signal, so a shell leads the group and kills it when its input closes. That
// happens in cleanUp, or when this program ends.
func startChild(cmd *exec.Cmd) (cleanUp func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "read -r line; kill -KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	cleanUp = func() {
		_ = errors.Join(input.Close(), guard.Wait()) // The guard always ends killed.
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		cleanUp()
		return nil, err
	}
	return cleanUp, nil
}
