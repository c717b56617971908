package task

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// runWithin kills a process that takes too much memory, and reports whether it did. The
// task's own check is not enough: it stands still while the collector waits for one huge copy.
func runWithin(cmd *exec.Cmd, limitMiB int) (killed bool, err error) {
	if err := cmd.Start(); err != nil {
		return false, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for checks := time.Tick(memoryCheck); ; {
		select {
		case err := <-ended:
			return killed, err
		case <-checks:
			if resident(cmd.Process.Pid) > limitMiB<<20 {
				killed = true
				_ = cmd.Process.Kill() // it may have just ended
			}
		}
	}
}

// resident returns the bytes that a process shares with no other, or 0 where there is no /proc.
func resident(pid int) int {
	var size, all, shared int
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(statm), &size, &all, &shared)
	return (all - shared) * os.Getpagesize()
}
