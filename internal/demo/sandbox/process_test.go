//go:build linux || darwin

package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary play a parent that is about to die.
func TestMain(m *testing.M) {
	if role := os.Getenv("SANDBOX_TEST_PARENT_OF"); role != "" {
		playParent(role, os.Args[1])
	}
	m.Run()
}

// playParent prints the IDs of the children it starts, and panics on SIGUSR1.
func playParent(role, dir string) {
	panicNow := make(chan os.Signal, 1)
	signal.Notify(panicNow, syscall.SIGUSR1)
	if role == "cluster" {
		c, err := Start(context.Background(), Options{Dir: dir})
		if err != nil {
			panic(err)
		}
		// A killed parent could not remove it.
		_ = os.RemoveAll(c.etcd.socketDir)
		fmt.Println(c.apiServer.Pid(), c.controllerManager.Pid())
	} else {
		p, err := StartProcess(filepath.Join(dir, "log"), nil, "sleep", "600")
		if err != nil {
			panic(err)
		}
		fmt.Println(p.Pid())
	}
	<-panicNow
	panic("as asked")
}

func TestChildrenEndWithTheirParent(t *testing.T) {
	for _, test := range []struct {
		name, role string
		signal     syscall.Signal
	}{
		{"kill -9", "cluster", syscall.SIGKILL},
		{"Ctrl-C", "sleep", syscall.SIGINT},
		{"panic", "sleep", syscall.SIGUSR1},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.signal == syscall.SIGINT && signal.Ignored(syscall.SIGINT) {
				// A shell's background job inherits this. Handling the signal resets it for children.
				signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
				defer signal.Ignore(syscall.SIGINT)
			}
			parent := startForTest(t, []string{"SANDBOX_TEST_PARENT_OF=" + test.role}, os.Args[0], t.TempDir())
			children := printedPids(t, parent)
			require.NoError(t, syscall.Kill(parent.Pid(), test.signal))
			awaitGone(t, children)
		})
	}
}

func TestProcessOutlivesTheThreadThatAskedForIt(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	processes := make([]*Process, 8)
	for i := range processes {
		started := make(chan error)
		go func() {
			runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
			var err error
			processes[i], err = StartProcess(log, nil, "sleep", "600")
			started <- err
		}()
		require.NoError(t, <-started)
		t.Cleanup(processes[i].Kill)
	}
	for _, p := range processes {
		var exit *exec.ExitError
		require.ErrorAs(t, p.Terminate(patience), &exit)
		assert.Equal(t, syscall.SIGTERM, exit.Sys().(syscall.WaitStatus).Signal())
	}
}

func TestKillEndsTheWholeGroup(t *testing.T) {
	p := startForTest(t, nil, "sh", "-c", "sleep 600 & echo $!; wait")
	children := printedPids(t, p)
	group, err := syscall.Getpgid(p.Pid())
	require.NoError(t, err)
	assert.NotEqual(t, syscall.Getpgrp(), group)
	p.Kill()
	assert.False(t, alive(p.Pid()))
	awaitGone(t, children)
}

func TestTerminate(t *testing.T) {
	terminate := func(trap string, timeout time.Duration) error {
		p := startForTest(t, nil, "sh", "-c", "trap '"+trap+"' TERM; sleep 600 & echo $!; wait")
		printedPids(t, p)
		err := p.Terminate(timeout)
		assert.False(t, alive(p.Pid()))
		return err
	}
	require.NoError(t, terminate("exit 0", patience))
	require.EqualError(t, terminate("exit 3", patience), "exit status 3")
	require.ErrorContains(t, terminate("", time.Millisecond), "was killed")
}

func TestLogIsAppendedTo(t *testing.T) {
	t.Setenv("INHERITED", "kept")
	t.Setenv("RUN", "replaced")
	path := filepath.Join(t.TempDir(), "new", "log")
	for _, run := range []string{"first", "second"} {
		p, err := StartProcess(path, []string{"RUN=" + run}, "sh", "-c", "echo $RUN; echo $INHERITED >&2")
		require.NoError(t, err)
		<-p.Done()
		assert.Equal(t, run+"\nkept\n", p.Log())
	}
	log, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "first\nkept\nsecond\nkept\n", string(log))
}

func TestStartProcessReportsAMissingProgram(t *testing.T) {
	dir := t.TempDir()
	_, err := StartProcess(filepath.Join(dir, "log"), nil, filepath.Join(dir, "absent"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

func startForTest(t *testing.T, env []string, bin string, args ...string) *Process {
	t.Helper()
	p, err := StartProcess(filepath.Join(t.TempDir(), "log"), env, bin, args...)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

// printedPids waits for p's first line, which lists running processes.
func printedPids(t *testing.T, p *Process) (pids []int) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(p.Log(), "\n") }, patience, probePeriod)
	for field := range strings.FieldsSeq(p.Log()) {
		pid, err := strconv.Atoi(field)
		require.NoError(t, err, p.Log())
		require.True(t, alive(pid))
		pids = append(pids, pid)
	}
	require.NotEmpty(t, pids)
	return pids
}

func awaitGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		if !assert.Eventually(t, func() bool { return !alive(pid) }, patience, probePeriod, "process %d lives on", pid) {
			assert.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
}

// alive is false for a zombie too, since a container's init may never reap one.
func alive(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	return syscall.Kill(pid, 0) == nil
}
