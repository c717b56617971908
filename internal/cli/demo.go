package cli

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/spokelet/spokelet/internal/demo/gitserver"
	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/membership/install"
)

//go:embed sample.yaml
var sample []byte

var demoClusters = []string{"east", "west"}

func demoCommand() *cobra.Command {
	var exit bool
	cmd := &cobra.Command{
		Use: "demo", Args: noArgs,
		Short: "Run a hub and two clusters on this machine, and deliver to them from files and from Git",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, abort := context.WithCancelCause(cmd.Context())
			defer abort(nil)
			d := &demo{printer: newPrinter(cmd), abort: abort}
			err := d.run(ctx, exit)
			if cmd.Context().Err() != nil && err != nil {
				err = errInterrupted
			} else if ctx.Err() != nil && err != nil {
				err = context.Cause(ctx)
			}
			return errors.Join(err, d.close())
		},
	}
	cmd.Flags().BoolVar(&exit, "exit", false, "end once all is delivered, instead of at Ctrl-C")
	return cmd
}

// demo runs a hub and its managed clusters in a temporary folder, and shows each command that it runs on them.
type demo struct {
	*printer
	// abort ends the demo when one of its daemons dies.
	abort context.CancelCauseFunc

	dir string
	// clusters holds the hub, and then demoClusters.
	clusters []*sandbox.Cluster
	daemons  []*sandbox.Process
	// git is nil on a machine without the program git.
	git *gitserver.Server
}

func (d *demo) hub() *sandbox.Cluster       { return d.clusters[0] }
func (d *demo) managed() []*sandbox.Cluster { return d.clusters[1:] }

func (d *demo) run(ctx context.Context, exit bool) (err error) {
	hubProgram, hubErr := findProgram("spokelet-hub")
	agentProgram, agentErr := findProgram("spokelet")
	if err := cmp.Or(hubErr, agentErr); err != nil {
		return err
	}
	if d.dir, err = os.MkdirTemp("", "spokelet-demo-"); err != nil {
		return err
	}
	d.sayf("Starting three Kubernetes control planes: hub, %s.", strings.Join(demoClusters, ", "))
	binaries, err := sandbox.Binaries(ctx, "", d.err)
	if err != nil {
		return err
	}
	if err := d.startClusters(ctx); err != nil {
		return err
	}
	if err := d.join(ctx, hubProgram, agentProgram); err != nil {
		return err
	}
	if err := d.deliverFromFile(ctx); err != nil {
		return err
	}
	if err := d.showProxy(ctx, binaries); err != nil {
		return err
	}
	if err := d.deliverFromGit(ctx, binaries); err != nil || exit {
		return err
	}
	d.suggestCommands(binaries)
	<-ctx.Done()
	if cause := context.Cause(ctx); errors.Is(cause, errDaemonEnded) {
		return cause
	}
	return nil
}

func (d *demo) startClusters(ctx context.Context) error {
	names := append([]string{"hub"}, demoClusters...)
	d.clusters = make([]*sandbox.Cluster, len(names))
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		group.Go(func() (err error) {
			d.clusters[i], err = sandbox.Start(ctx, sandbox.Options{Name: name, Dir: filepath.Join(d.dir, name)})
			return err
		})
	}
	return group.Wait()
}

func (d *demo) join(ctx context.Context, hubProgram, agentProgram string) error {
	hub := d.hub()
	port, err := sandbox.FreePort()
	if err != nil {
		return err
	}
	gateway := fmt.Sprint("127.0.0.1:", port)
	if err := d.spokectl(ctx, hub, d.out, "init", "--external", "--gateway-addr", gateway); err != nil {
		return err
	}
	if err := d.startDaemon(hub, hubProgram, "--gateway-addr", gateway); err != nil {
		return err
	}
	var token bytes.Buffer
	if err := d.spokectl(ctx, hub, &token, "get", "token", "-o", "token"); err != nil {
		return err
	}
	bootstrap := install.Bootstrap{Server: hub.URL, Token: strings.TrimSpace(token.String()), CA: hub.CA}
	for _, cluster := range d.managed() {
		args := joinArgs(bootstrap, "--cluster-name", cluster.Name, "--external")
		if err := d.spokectl(ctx, cluster, d.out, args...); err != nil {
			return err
		}
		if err := d.startDaemon(cluster, agentProgram, "agent", "--cluster-name", cluster.Name); err != nil {
			return err
		}
	}
	return d.spokectl(ctx, hub, d.out, "accept", "--clusters", strings.Join(demoClusters, ","), "--wait")
}

func (d *demo) deliverFromFile(ctx context.Context) error {
	if err := os.WriteFile(d.samplePath(), sample, 0o600); err != nil {
		return err
	}
	d.sayf("\nThese clusters have no nodes, so the sample's Deployment asks for no replicas.")
	var commands [][]string
	for _, name := range demoClusters {
		commands = append(commands, []string{"apply", "hello", "-f", d.samplePath(), "--cluster", name, "--wait"})
	}
	for _, args := range append(commands, []string{"get", "clusters"}, []string{"get", "works"}) {
		if err := d.spokectl(ctx, d.hub(), d.out, args...); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) samplePath() string { return filepath.Join(d.dir, "hello.yaml") }

func (d *demo) suggestCommands(binaries string) {
	d.sayf("\nKubeconfigs, with the logs beside them:")
	for _, cluster := range d.clusters {
		d.sayf("  %-4s  %s", cluster.Name, cluster.Kubeconfig)
	}
	self, _ := os.Executable()
	first := d.managed()[0]
	kubectl := shellWords("kubectl", "--kubeconfig", first.Kubeconfig, "-n", "hello")
	d.sayf("\nTo try, in another terminal:")
	d.sayf(`  export KUBECONFIG=%s PATH=%s:"$PATH"`,
		shellWords(d.hub().Kubeconfig), shellWords(filepath.Dir(self)+":"+binaries))
	d.sayf("\n  # Check each step of a work's way to a cluster, and see the fleet in a browser.")
	d.sayf("  spokectl why %s hello\n  spokectl dashboard &", first.Name)
	d.sayf("\n  # Delete a delivered object, and see it return.")
	d.sayf("  %s delete configmap hello\n  %[1]s get configmap hello", kubectl)
	d.sayf("\n  # Edit the file, and deliver it again.")
	d.sayf("  spokectl apply hello -f %s --cluster %s --wait", shellWords(d.samplePath()), first.Name)
	d.sayf("\n  # Look into a cluster from the hub. With nodes, `spokectl logs %s POD -f` would work too.", first.Name)
	d.sayf("  spokectl info %s\n  kubectl --context %[1]s -n hello get all", first.Name)
	d.sayf("\n  # Take the application off one cluster.")
	d.sayf("  spokectl delete work hello --cluster %s --wait", first.Name)
	if d.git != nil {
		d.sayf("\n  # Edit the repository, commit, push, and see it arrive.")
		d.sayf("  git clone %s\n  spokectl repo sync %s --wait", shellWords(d.git.Path(demoRepo)), demoRepo)
	}
	d.sayf("\nCtrl-C stops everything and removes %s.", d.dir)
}

// spokectl shows a command, and runs it against a control plane.
func (d *demo) spokectl(ctx context.Context, on *sandbox.Cluster, out io.Writer, args ...string) error {
	shown := slices.Clone(args)
	for i, arg := range args {
		if arg == "--hub-token" || arg == "--ca-data" {
			shown[i+1] = "..."
		}
	}
	d.sayf("\n%s$ spokectl %s", on.Name, shellWords(shown...))
	cmd := New()
	cmd.SetArgs(append(slices.Clone(args), "--kubeconfig", on.Kubeconfig))
	cmd.SetOut(out)
	cmd.SetErr(d.err)
	return cmd.ExecuteContext(ctx)
}

var errDaemonEnded = errors.New("a daemon of the demo has ended")

// startDaemon runs a daemon against a control plane.
func (d *demo) startDaemon(on *sandbox.Cluster, program string, args ...string) error {
	name := filepath.Base(program)
	d.sayf("\n%s$ %s &", on.Name, shellWords(append([]string{name}, args...)...))
	log, env := filepath.Join(on.Dir, name+".log"), []string{"TMPDIR=" + on.Dir}
	process, err := sandbox.StartProcess(log, env, program, append(args, "--kubeconfig", on.Kubeconfig)...)
	if err != nil {
		return err
	}
	d.daemons = append(d.daemons, process)
	go func() {
		<-process.Done()
		d.abort(fmt.Errorf("%w: %s on %s, whose log says:\n%s", errDaemonEnded, name, on.Name, process.Log()))
	}()
	return nil
}

func (d *demo) close() error {
	for _, daemon := range d.daemons {
		daemon.Kill()
	}
	if d.git != nil {
		d.git.Close()
	}
	var errs []error
	for _, cluster := range d.clusters {
		if cluster != nil {
			errs = append(errs, cluster.Stop())
		}
	}
	return errors.Join(append(errs, os.RemoveAll(d.dir))...)
}

// findProgram looks beside spokectl before it searches PATH, to find the program of the same build.
func findProgram(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside spokectl nor on PATH: "+
			"`make build` builds all the programs into bin/", name)
	}
	return path, nil
}
