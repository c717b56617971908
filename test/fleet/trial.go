package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/test/harness"
)

// The hubs that are measured.
const (
	ours  = "Spokelet"
	stock = "Stock, limits lifted"
)

const (
	// crdYouth is how long an API server delays each create of a new CRD's objects.
	crdYouth   = 5 * time.Second
	hubAccount = "spokelet-hub"
	// acceptBatch is how many clusters one `spokectl accept` is given.
	acceptBatch = 500
)

var (
	clusterRoleBindings = kube.Type[*rbacv1.ClusterRoleBinding]{
		Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding", Resource: "clusterrolebindings",
	}
	roleBindings = kube.Type[*metav1.PartialObjectMetadata]{
		Group: rbacv1.GroupName, Version: "v1", Resource: "rolebindings", MetadataOnly: true,
	}
)

// trial is one hub with one fleet.
type trial struct {
	*bench
	size int
	note func(row string, value float64)

	plane  *sandbox.Cluster
	client *kube.Client
	token  string
	// daemon is nil on a stock hub.
	daemon     *harness.Daemon
	controller *sandbox.Process
	agents     *sandbox.Process
	watches    sync.WaitGroup
}

func (b *bench) play(
	ctx context.Context, subject string, size int, note func(string, float64), steps func(*trial, context.Context) error,
) (err error) {
	t := &trial{bench: b, size: size, note: note}
	dir, err := os.MkdirTemp(b.dir, "hub-")
	if err != nil {
		return err
	}
	if t.plane, err = sandbox.Start(ctx, sandbox.Options{Name: "hub", Dir: dir, Progress: os.Stderr}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		t.watches.Wait()
		for _, process := range []*sandbox.Process{t.agents, t.controller} {
			if process != nil {
				process.Kill()
			}
		}
		_ = t.plane.Stop()
		_ = os.RemoveAll(filepath.Join(dir, "etcd-data"))
	}()
	if err := t.startHub(ctx, subject); err != nil {
		return err
	}
	retry.Sleep(ctx, crdYouth)
	if err := steps(t, ctx); err != nil {
		return fmt.Errorf("%s with %d clusters: %w", subject, size, err)
	}
	return nil
}

// startHub runs either controller as a pod's service account, so that RBAC and priority and fairness treat both alike.
func (t *trial) startHub(ctx context.Context, subject string) (err error) {
	if t.client, err = kube.New(t.plane.Config, kube.Options{}); err != nil {
		return err
	}
	kubeconfig, err := t.plane.KubeconfigFor("system:serviceaccount:"+ocm.HubNamespace+":"+hubAccount,
		"system:serviceaccounts", "system:serviceaccounts:"+ocm.HubNamespace)
	if err != nil {
		return err
	}
	start := t.startOurs
	if subject == stock {
		start = t.startStock
	}
	if err := start(ctx, kubeconfig); err != nil {
		return err
	}
	t.token, err = t.spokectl(ctx, "get", "token", "-o", "token", "--duration", "3h")
	return err
}

func (t *trial) startOurs(ctx context.Context, kubeconfig string) error {
	port, err := sandbox.FreePort()
	if err != nil {
		return err
	}
	gateway := fmt.Sprint("--gateway-addr=127.0.0.1:", port)
	if _, err := t.spokectl(ctx, "init", "--external", gateway); err != nil {
		return err
	}
	if t.daemon, err = harness.StartDaemon(
		filepath.Join(t.plane.Dir, "spokelet-hub.log"),
		t.programs.Path("spokelet-hub"),
		"--kubeconfig",
		kubeconfig,
		gateway,
	); err != nil {
		return err
	}
	t.controller = t.daemon.Process
	return nil
}

func (t *trial) startStock(ctx context.Context, kubeconfig string) (err error) {
	if err := harness.InstallStockHub(ctx, t.plane); err != nil {
		return err
	}
	if _, err := clusterRoleBindings.On(t.client).Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: hubAccount}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: ocm.HubNamespace, Name: hubAccount}},
	}); err != nil {
		return err
	}
	t.controller, err = harness.Stock().
		StartStockHub(t.plane.Dir, t.plane, "--kubeconfig", kubeconfig, "--kube-api-qps=10000", "--kube-api-burst=10000")
	return err
}

func (t *trial) spokectl(ctx context.Context, args ...string) (string, error) {
	result, err := harness.Run(ctx, "", t.programs.Path("spokectl"), append(args, "--kubeconfig", t.plane.Kubeconfig)...)
	if err != nil {
		err = fmt.Errorf("spokectl %s: %.2000s", args[0], result.Stderr)
	}
	return strings.TrimSpace(result.Stdout), err
}

// acceptByCLI approves and accepts every cluster, as an operator does.
func (t *trial) acceptByCLI(ctx context.Context) error {
	for first := 0; first < t.size; first += acceptBatch {
		var names []string
		for i := first; i < min(first+acceptBatch, t.size); i++ {
			names = append(names, clusterName(i))
		}
		if _, err := t.spokectl(
			ctx,
			"accept",
			"--clusters",
			strings.Join(names, ","),
			"--timeout",
			t.timeout.String(),
			"--sign-timeout",
			t.timeout.String(),
		); err != nil {
			return err
		}
	}
	return nil
}

// follow starts a watch that lasts as long as the trial.
func follow[T kube.Object](
	ctx context.Context, t *trial, resource kube.Type[T], options kube.CacheOptions[T],
) *kube.Cache[T] {
	cache := kube.NewCache(resource.On(t.client), options)
	t.watches.Go(func() { cache.Run(ctx) })
	return cache
}

// await waits until want of a cache's objects pass a test.
func await[T kube.Object](
	ctx context.Context, t *trial, cache *kube.Cache[T], want int, what string, passes func(T) bool,
) error {
	var got int
	err := t.until(ctx, func() bool {
		got = 0
		for _, obj := range cache.List() {
			if passes(obj) {
				got++
			}
		}
		return got >= want && cache.Current()
	})
	if err != nil {
		return fmt.Errorf("%d of %d %s: %w", got, want, what, err)
	}
	return nil
}

func (t *trial) until(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	for !done() {
		for name, process := range map[string]*sandbox.Process{controller: t.controller, agents: t.agents} {
			if process == nil {
				continue
			}
			select {
			case <-process.Done():
				return fmt.Errorf("the process of the %s has ended, perhaps for want of memory", name)
			default:
			}
		}
		if !retry.Sleep(ctx, time.Duration(t.size)*50*time.Microsecond) {
			return ctx.Err()
		}
	}
	return nil
}
