package cli

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// showProxy reads from a cluster through the hub's proxy and the cluster's tunnel.
func (d *demo) showProxy(ctx context.Context, binaries string) error {
	hub, first := d.hub(), d.managed()[0]
	if err := awaitTunnel(ctx, hub, first.Name); err != nil {
		return err
	}
	for _, command := range []string{"info", "kubeconfig"} {
		if err := d.spokectl(ctx, hub, d.out, command, first.Name); err != nil {
			return err
		}
	}
	d.sayf("\nThe hub's administrator has no rights on %s until it grants some.", first.Name)
	hubAdmin := proxyapi.CallerPrefix + sandbox.AdminUser
	for _, step := range []struct {
		on   *sandbox.Cluster
		args []string
	}{
		{first, []string{"create", "clusterrolebinding", "hub-admin", "--clusterrole=view", "--user=" + hubAdmin}},
		{hub, []string{"--context", first.Name, "auth", "whoami"}},
		{hub, []string{"--context", first.Name, "-n", "hello", "get", "deployments"}},
	} {
		if err := d.kubectl(ctx, binaries, step.on, step.args...); err != nil {
			return err
		}
	}
	return nil
}

// kubectl shows a command, and runs it against a control plane.
func (d *demo) kubectl(ctx context.Context, binaries string, on *sandbox.Cluster, args ...string) error {
	d.sayf("\n%s$ kubectl %s", on.Name, shellWords(args...))
	cmd := exec.CommandContext(ctx, filepath.Join(binaries, "kubectl"),
		slices.Concat(args, []string{"--kubeconfig", on.Kubeconfig, "--cache-dir", filepath.Join(d.dir, "kubectl")})...)
	cmd.Stdout, cmd.Stderr = d.out, d.err
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("kubectl: %w", err)
	}
	return nil
}

func awaitTunnel(ctx context.Context, hub *sandbox.Cluster, cluster string) error {
	client, err := kube.New(hub.Config, kube.Options{})
	if err != nil {
		return err
	}
	quiet := call{printer: &printer{out: io.Discard, err: io.Discard}, client: client}
	for deadline := time.Now().Add(time.Minute); ; {
		_, err := liveFacts(ctx, quiet, cluster)
		if err == nil || time.Now().After(deadline) || !retry.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}
