package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// These limit how much of a log an error quotes.
const (
	tailLines     = 20
	tailLineWidth = 500
)

// Process is a child process that cannot outlive this program. It has its own process
// group, so Ctrl-C reaches only this program, which then stops its children in order.
//
// If this program dies on Linux, the child's own children are not signalled,
// so run a daemon directly and not through a shell or "go run".
type Process struct {
	cmd     *exec.Cmd
	logPath string
	// logStart is where this run's output begins.
	logStart int64
	done     chan struct{}
	// exit is set before done is closed.
	exit error
}

// StartProcess runs bin, with env ("KEY=value") added to this program's
// environment and its output appended to logPath.
func StartProcess(logPath string, env []string, bin string, args ...string) (*Process, error) {
	log, err := openLog(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(bin, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = log, log

	p := &Process{cmd: cmd, logPath: logPath, logStart: info.Size(), done: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(bin), err)
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the thread that forked ends, so
	// this goroutine keeps that thread for as long as the child lives.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cleanUp, err := startChild(p.cmd)
	started <- err
	if err != nil {
		return
	}
	p.exit = p.cmd.Wait()
	cleanUp()
	close(p.done)
}

// Pid returns the process's ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the process and its group at once, and waits for it. It does
// nothing to a process that has ended.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if the process has ended.
	<-p.done
}

// Terminate sends SIGTERM and returns how the process ended: nil for status 0,
// else an *exec.ExitError. One that outlasts timeout is killed, which is an error.
func (p *Process) Terminate(timeout time.Duration) error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // Fails only if the process has ended.
	select {
	case <-p.done:
		return p.exit
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("%s still ran %s after SIGTERM, and was killed", filepath.Base(p.cmd.Path), timeout)
	}
}

// Log returns the output so far, without what the file held before the process
// started. If the file cannot be read, it returns the reason.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log[min(p.logStart, int64(len(log))):])
}

// withLog adds the program's name and the end of its log to err.
func (p *Process) withLog(err error) error {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	var tail strings.Builder
	for _, line := range lines[max(len(lines)-tailLines, 0):] {
		fmt.Fprintf(&tail, "\n  %.*s", tailLineWidth, line)
	}
	return fmt.Errorf("%s: %w; %s ends with:%s", filepath.Base(p.cmd.Path), err, p.logPath, tail.String())
}

func openLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}
