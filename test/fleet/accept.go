package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/auth"
)

// settle lets a controller finish what it put off, and return its memory.
const settle = 5 * time.Second

func isAccepted(c *clusterState) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted)
}

// createAll creates clusters that are accepted from the start, and have no
// request. Our hub then binds no rights, since there is nobody to bind them to.
func (t *trial) createAll(ctx context.Context) error {
	clusters := follow(ctx, t, clusterStates, kube.CacheOptions[*clusterState]{})
	c, err := t.measure(ctx, "create", func() error {
		var group errgroup.Group
		for i := range t.size {
			group.Go(func() error {
				_, err := kube.ManagedClusters.On(t.client).Create(ctx, &clusterv1.ManagedCluster{
					ObjectMeta: metav1.ObjectMeta{Name: clusterName(i)}, Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
				})
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return await(ctx, t, clusters, t.size, "clusters accepted", isAccepted)
	})
	if err == nil {
		t.note("Create them accepted, with no requests, s", c.seconds)
	}
	return err
}

// acceptAll measures the hub alone: the requests are there, but no agent runs.
// It ends when every cluster is marked accepted and has its rights.
func (t *trial) acceptAll(ctx context.Context) error {
	if err := t.ask(ctx); err != nil {
		return err
	}
	clusters := follow(ctx, t, clusterStates, kube.CacheOptions[*clusterState]{})
	bindings := follow(ctx, t, roleBindings,
		kube.CacheOptions[*metav1.PartialObjectMetadata]{Selector: kube.Selector{Labels: clusterv1.ClusterNameLabelKey}})
	retry.Sleep(ctx, settle)
	c, err := t.measure(ctx, "accept", func() error {
		if err := t.acceptByCLI(ctx); err != nil {
			return err
		}
		if err := await(
			ctx,
			t,
			bindings,
			2*t.size,
			"RoleBindings",
			func(*metav1.PartialObjectMetadata) bool { return true },
		); err != nil {
			return err
		}
		return await(ctx, t, clusters, t.size, "clusters accepted", isAccepted)
	})
	if err != nil {
		return err
	}
	after, err := t.measure(ctx, "settling", func() error { retry.Sleep(ctx, settle); return ctx.Err() })
	if err != nil {
		return err
	}
	t.note("Accept all, s", c.seconds)
	t.note("Controller's memory then, MiB", c.memory[controller])
	t.note("The same 5 s later, MiB", after.memory[controller])
	t.note("Controller's CPU, s", c.cpu[controller]+after.cpu[controller])
	t.note("API requests a cluster", (c.requestCount+after.requestCount)/float64(t.size))
	return nil
}

// ask submits what each agent would.
func (t *trial) ask(ctx context.Context) error {
	client, err := kube.New(
		&rest.Config{Host: t.plane.URL, BearerToken: t.token, TLSClientConfig: rest.TLSClientConfig{CAData: t.plane.CA}},
		kube.Options{})
	if err != nil {
		return err
	}
	defer client.Reconnect()
	var group errgroup.Group
	for i := range t.size {
		group.Go(func() error {
			key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
			if err != nil {
				return err
			}
			csr, err := auth.NewCSR(auth.Identity{Cluster: clusterName(i), Agent: "agent"}, key)
			if err == nil {
				_, err = kube.ManagedClusters.On(client).
					Create(ctx, &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: clusterName(i)}})
			}
			if err == nil {
				_, err = kube.CSRs.On(client).Create(ctx, csr)
			}
			return err
		})
	}
	return group.Wait()
}
