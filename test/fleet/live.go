package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

var accessReviews = kube.Type[*authorizationv1.SubjectAccessReview]{
	Group: authorizationv1.GroupName, Version: "v1", Kind: "SubjectAccessReview", Resource: "subjectaccessreviews",
}

// fleet is a trial with running agents.
type fleet struct {
	*trial
	clusters *kube.Cache[*clusterState]
	// unknowns counts each time that the hub gave up on a cluster, all of whose agents run throughout.
	unknowns atomic.Int64
	// watchesBefore were open before any agent ran.
	watchesBefore float64
}

// live takes a fleet through its life.
func (t *trial) live(ctx context.Context) error {
	f := &fleet{trial: t}
	f.clusters = follow(
		ctx,
		t,
		clusterStates,
		kube.CacheOptions[*clusterState]{OnChange: func(change kube.Change[*clusterState]) {
			if gaveUp(change.Old, change.New) {
				f.unknowns.Add(1)
			}
		}},
	)
	defer func() { t.note("False Unknowns, throughout", float64(f.unknowns.Load())) }()
	for _, step := range []func(context.Context) error{f.join, f.rest, f.authorize, f.list, f.deliver, f.restartController, f.restartAll} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if count := f.unknowns.Load(); count > 0 {
		return fmt.Errorf("the hub marked a running cluster Unknown %d times", count)
	}
	return nil
}

func (f *fleet) each(value float64) float64 { return value / float64(f.size) }

func (f *fleet) awaitAvailable(ctx context.Context) error {
	return await(ctx, f.trial, f.clusters, f.size, "clusters available",
		func(c *clusterState) bool { return c.is(metav1.ConditionTrue) })
}

func (f *fleet) join(ctx context.Context) error {
	before, err := f.objects(ctx)
	if err != nil {
		return err
	}
	empty, err := f.usage(ctx)
	if err != nil {
		return err
	}
	f.watchesBefore = empty.watches
	asking, err := f.measure(ctx, "asking", func() error { return f.startAgents(ctx) })
	if err != nil {
		return err
	}
	c, err := f.measure(ctx, "joining", func() error {
		if err := f.acceptByCLI(ctx); err != nil {
			return err
		}
		return f.awaitAvailable(ctx)
	})
	if err != nil {
		return err
	}
	f.note("Start the agents, until all have asked, s", asking.seconds)
	f.note("Accept them, until all are Available, s", c.seconds)
	f.note("Join: API requests a cluster", f.each(asking.requestCount+c.requestCount))
	f.note("Join: controller's CPU a cluster, ms", 1000*f.each(asking.cpu[controller]+c.cpu[controller]))
	f.note("Join: API server's CPU a cluster, ms", 1000*f.each(asking.cpu[apiServer]+c.cpu[apiServer]))
	retry.Sleep(ctx, 2*settle)
	after, err := f.objects(ctx)
	if err == nil {
		f.note("Objects a cluster", f.each(after-before))
	}
	return err
}

func (f *fleet) startAgents(ctx context.Context) (err error) {
	bootstrap := filepath.Join(f.plane.Dir, ocm.BootstrapSecret)
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"hub": {Server: f.plane.URL, CertificateAuthorityData: f.plane.CA}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"hub": {Token: f.token}},
		Contexts:  map[string]*clientcmdapi.Context{"hub": {Cluster: "hub", AuthInfo: "hub"}}, CurrentContext: "hub",
	}, bootstrap); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	csrs := follow(ctx, f.trial, kube.Metadata(kube.CSRs), kube.CacheOptions[*metav1.PartialObjectMetadata]{})
	if f.agents, err = sandbox.StartProcess(
		filepath.Join(f.plane.Dir, "agents.log"),
		nil,
		self,
		agentsCommand,
		"-count",
		strconv.Itoa(f.size),
		"-bootstrap",
		bootstrap,
		fmt.Sprint("-tunnels=", f.tunnels),
	); err != nil {
		return err
	}
	return await(ctx, f.trial, csrs, f.size, "requests", func(*metav1.PartialObjectMetadata) bool { return true })
}

func (f *fleet) rest(ctx context.Context) error {
	c, err := f.measure(ctx, "resting", func() error { retry.Sleep(ctx, f.idle); return ctx.Err() })
	if err != nil {
		return err
	}
	minutes := c.seconds / 60
	f.note("Idle: API requests a cluster and minute", f.each(c.requestCount)/minutes)
	f.note("Idle: open watches a cluster", f.each(c.watches-f.watchesBefore))
	f.note("Idle: controller's CPU a cluster and minute, ms", 1000*f.each(c.cpu[controller])/minutes)
	f.note("Idle: API server's CPU a cluster and minute, ms", 1000*f.each(c.cpu[apiServer])/minutes)
	for _, process := range []string{controller, apiServer, etcd, agents} {
		f.note("Idle: memory of "+process+", MiB", c.memory[process])
	}
	return nil
}

// authorize times a check that no binding allows, and that so visits all of them.
func (f *fleet) authorize(ctx context.Context) error {
	const checks = 500
	started := time.Now()
	for range checks {
		if _, err := accessReviews.On(f.client).
			Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "nobody",
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: clusterName(0), Verb: "get", Resource: "secrets",
				},
			}}); err != nil {
			return err
		}
	}
	f.note("One RBAC check with its request, ms", 1000*time.Since(started).Seconds()/checks)
	return nil
}

func (f *fleet) list(ctx context.Context) error {
	started := time.Now()
	printed, err := f.spokectl(ctx, "get", "clusters")
	if err != nil {
		return err
	}
	if rows := strings.Count(printed, "\n"); rows != f.size {
		return fmt.Errorf("spokectl get clusters printed %d rows", rows)
	}
	f.note("`spokectl get clusters`, s", time.Since(started).Seconds())
	return nil
}

// send has one ConfigMap delivered to all clusters, and waits until all report it ready.
func (f *fleet) send(ctx context.Context, value string) error {
	file := filepath.Join(f.plane.Dir, "settings.yaml")
	if err := os.WriteFile(
		file,
		[]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: "+value+"}}"),
		0o600,
	); err != nil {
		return err
	}
	if _, err := f.spokectl(
		ctx,
		"apply",
		"settings",
		"-f",
		file,
		"--group",
		"global",
		"--wait",
		"--timeout",
		f.timeout.String(),
	); err != nil {
		return err
	}
	order, err := kube.Deliveries.On(f.client).Get(ctx, "settings")
	if err == nil && (order.Status.ObservedGeneration != order.Generation || int(order.Status.Clusters.Ready) != f.size) {
		err = fmt.Errorf("spokectl apply --wait ended at generation %d with %+v", order.Status.ObservedGeneration,
			order.Status.Clusters)
	}
	return err
}

func (f *fleet) deliver(ctx context.Context) error {
	c, err := f.measure(ctx, "delivering", func() error { return f.send(ctx, "first") })
	if err != nil {
		return err
	}
	f.note("One work to all, until ready, s", c.seconds)
	f.note("One work: API requests a cluster", f.each(c.requestCount))
	f.note("One work: controller's memory, MiB", c.memory[controller])
	return nil
}

func (f *fleet) restartDaemon(ctx context.Context) error {
	err := f.daemon.Restart()
	if f.controller = f.daemon.Process; err != nil {
		return err
	}
	return f.until(ctx, func() bool {
		code, _, _ := f.daemon.Get(ctx, "/readyz") // no answer is not ready
		return code == http.StatusOK
	})
}

func (f *fleet) restartController(ctx context.Context) error {
	c, err := f.measure(ctx, "restarting the controller", func() error { return f.restartDaemon(ctx) })
	if err == nil {
		f.note("Kill the controller, until ready, s", c.seconds)
	}
	return err
}

// restartAll kills the API server too, so that every agent must connect and list again.
func (f *fleet) restartAll(ctx context.Context) error {
	f.controller.Kill()
	if err := f.plane.StopAPIServer(); err != nil {
		return err
	}
	killed := time.Now()
	if err := f.plane.StartAPIServer(ctx); err != nil {
		return err
	}
	if err := f.restartDaemon(ctx); err != nil {
		return err
	}
	leases := follow(ctx, f.trial, kube.Leases,
		kube.CacheOptions[*coordinationv1.Lease]{Selector: kube.Named(ocm.LeaseName)})
	if err := await(ctx, f.trial, leases, f.size, "heartbeats", func(lease *coordinationv1.Lease) bool {
		return lease.Spec.RenewTime != nil && lease.Spec.RenewTime.After(killed)
	}); err != nil {
		return err
	}
	f.note("Kill the API server too, until all have sent a heartbeat, s", time.Since(killed).Seconds())
	c, err := f.measure(ctx, "delivering again", func() error { return f.send(ctx, "second") })
	if err != nil {
		return err
	}
	f.note("Then a change to all, until ready, s", c.seconds)
	return f.awaitAvailable(ctx)
}
