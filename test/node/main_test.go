//go:build linux

// Package node runs Spokelet's image and charts on a real kubelet, whose
// cluster is both the hub and a managed cluster. `make test-node` runs it.
package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/test/harness"
)

// prefix, with a process ID, names the state folder and the cgroups of one run.
const prefix = "spokelet-node-"

var (
	// state is set only inside the namespaces.
	state    = os.Getenv("SPOKELET_NODE_STATE")
	tools    = os.Getenv("SPOKELET_NODE_TOOLS")
	programs = harness.Programs(os.Getenv("SPOKELET_BIN"))
	kubeBin  = os.Getenv("SPOKELET_KUBE_BIN")
)

func TestMain(m *testing.M) {
	if state != "" || tools == "" {
		os.Exit(m.Run())
	}
	if err := isolated(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func requireIsolation(t *testing.T) {
	if state == "" {
		t.Skip("run `make test-node`, as root")
	}
}

// isolated runs this program again in namespaces of its own. Their processes,
// mounts and links end with their process 1, which ends with this one.
func isolated() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	// Inside, nothing can be downloaded.
	if kubeBin, err = sandbox.Binaries(ctx, "", os.Stderr); err != nil {
		return err
	}
	if err := sweep(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sweep()) }()
	name := prefix + strconv.Itoa(os.Getpid())
	dir := filepath.Join(os.TempDir(), name)
	if err := errors.Join(os.Mkdir(dir, 0o700), makeCgroups(name)); err != nil {
		return err
	}

	before := hostSysctls()
	cmd := exec.CommandContext(ctx, "sh", append([]string{"testdata/isolate.sh"}, os.Args...)...)
	cmd.Env = append(os.Environ(), "SPOKELET_NODE_STATE="+dir, "SPOKELET_KUBE_BIN="+kubeBin, "TMPDIR="+dir, "HOME="+dir,
		"KUBECONFIG="+filepath.Join(dir, "kubeconfig"), "NO_PROXY=*", "no_proxy=*")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID,
	}
	// SysProcAttr.Pdeathsig does not survive a new PID namespace, so setpriv sets it.
	if cmd.Path, err = exec.LookPath("setpriv"); err != nil {
		return err
	}
	cmd.Args = append([]string{"setpriv", "--pdeathsig", "KILL"}, cmd.Args...)
	runtime.LockOSThread() // the signal is sent when the thread that forked ends
	err = cmd.Run()
	if after := hostSysctls(); !maps.Equal(before, after) {
		return fmt.Errorf("the machine's sysctls changed from %v to %v", before, after)
	}
	return err
}

func hostSysctls() map[string]string {
	values := map[string]string{}
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys",
		"kernel/keys/root_maxbytes", "net/ipv4/ip_forward", "net/bridge/bridge-nf-call-iptables", "net/netfilter/nf_conntrack_max",
	} {
		value, _ := os.ReadFile("/proc/sys/" + name)
		values[name] = string(value)
	}
	return values
}

// hierarchies returns the one root of cgroup v2, or the several of v1.
func hierarchies() []string {
	roots, _ := filepath.Glob("/sys/fs/cgroup/cgroup.procs")
	if len(roots) == 0 {
		roots, _ = filepath.Glob("/sys/fs/cgroup/*/cgroup.procs")
	}
	for i, root := range roots {
		roots[i] = filepath.Dir(root)
	}
	return roots
}

func makeCgroups(name string) error {
	for _, root := range hierarchies() {
		if err := os.MkdirAll(filepath.Join(root, name), 0o755); err != nil {
			return err
		}
		// A new cpuset of v1 is empty.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(root, file)); err == nil {
				if err := os.WriteFile(filepath.Join(root, name, file), value, 0o644); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// sweep removes the folder and cgroups of this run, and of any that was killed outright.
func sweep() error {
	var errs []error
	for _, root := range append(hierarchies(), os.TempDir()) {
		left, _ := filepath.Glob(filepath.Join(root, prefix+"*"))
		for _, dir := range left {
			pid, err := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), prefix))
			switch {
			case err != nil, pid != os.Getpid() && syscall.Kill(pid, 0) == nil:
			case root == os.TempDir():
				errs = append(errs, os.RemoveAll(dir))
			default:
				errs = append(errs, removeCgroup(dir))
			}
		}
	}
	return errors.Join(errs...)
}

// removeCgroup removes folders alone, deepest first: a cgroup's files cannot be deleted.
func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
