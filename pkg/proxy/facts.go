package proxy

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/version"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

const (
	maxClaims = 100
	idClaim   = "id.k8s.io"
)

var clusterClaims = kube.Type[*clusterClaim]{
	Group: clusterv1.GroupName, Version: "v1alpha1", Kind: "ClusterClaim", Resource: "clusterclaims",
}

type clusterClaim struct {
	kube.Meta `json:"metadata"`

	Spec struct {
		Value string `json:"value"`
	} `json:"spec"`
}

// serverInfo is what changes only when the API server restarts.
type serverInfo struct {
	version string
	groups  []string
	// uid is that of the namespace kube-system.
	uid string
}

// facts watches what describes the cluster. To save memory, it starts only when it is first asked.
type facts struct {
	client *kube.Client
	nodes  *kube.Cache[*node]
	claims *kube.Cache[*clusterClaim]
	prober *reconcile.Loop

	wanted, probed   chan struct{}
	want, noteProbed func()

	server   atomic.Pointer[serverInfo]
	failure  atomic.Pointer[error]
	listener atomic.Pointer[func()]
	// size is the number of nodes at the last reading.
	size atomic.Int32
}

func newFacts(client *kube.Client) *facts {
	f := &facts{client: client, wanted: make(chan struct{}), probed: make(chan struct{})}
	f.want, f.noteProbed = sync.OnceFunc(func() { close(f.wanted) }), sync.OnceFunc(func() { close(f.probed) })
	f.prober = reconcile.New(reconcile.Options{Name: "clusterinfo-probe"}, f.probe)
	f.nodes = kube.NewCache(kube.As[*node](kube.Nodes).On(client), kube.CacheOptions[*node]{
		Trim: (*node).trim,
		OnChange: func(c kube.Change[*node]) {
			if c.Deleted || c.Old == nil || c.Old.Spec != c.New.Spec || !reflect.DeepEqual(c.Old.summary(), c.New.summary()) {
				f.changed()
			}
		},
		// An upgrade of the API server breaks the watch.
		OnSync: func(err error) {
			if err == nil {
				f.prober.Add("")
			}
		},
	})
	f.claims = kube.NewCache(clusterClaims.On(client), kube.CacheOptions[*clusterClaim]{
		Selector: kube.Selector{Labels: "!open-cluster-management.io/spoke-only"},
		OnChange: func(kube.Change[*clusterClaim]) { f.changed() },
	})
	return f
}

func (f *facts) run(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-f.wanted:
		reconcile.RunAll(ctx, f.nodes.Run, f.claims.Run, func(ctx context.Context) { f.prober.Run(ctx) })
	}
}

func (f *facts) changed() {
	if listener := f.listener.Load(); listener != nil {
		(*listener)()
	}
}

func (f *facts) probe(ctx context.Context, _ string) (time.Duration, error) {
	defer f.noteProbed()
	var build apiversion.Info
	var groups metav1.APIGroupList
	system, err := kube.Namespaces.On(f.client).Get(ctx, metav1.NamespaceSystem)
	if err == nil {
		err = cmp.Or(f.client.GetPath(ctx, "/version", &build), f.client.GetPath(ctx, "/apis", &groups))
	}
	if err != nil {
		f.failure.Store(&err)
		return 0, err
	}
	found := &serverInfo{version: build.GitVersion, uid: string(system.UID)}
	for _, group := range groups.Groups {
		found.groups = append(found.groups, group.Name)
	}
	f.server.Store(found)
	f.changed()
	return 0, nil
}

// get answers from the caches. Once they have been filled it does not fail,
// even while the API server is down.
func (f *facts) get(ctx context.Context) (infov1beta1.Facts, error) {
	f.want()
	if err := waitForFirstList(ctx, f.nodes); err != nil {
		return infov1beta1.Facts{}, fmt.Errorf("list nodes: %w", err)
	}
	if err := waitForFirstList(ctx, f.claims); err != nil && !explain.Unserved(err) {
		return infov1beta1.Facts{}, fmt.Errorf("list ClusterClaims: %w", err)
	}
	select {
	case <-ctx.Done():
		return infov1beta1.Facts{}, ctx.Err()
	case <-f.probed:
	}
	known := f.server.Load()
	if known == nil {
		return infov1beta1.Facts{}, *f.failure.Load()
	}
	described := describe(*known, f.nodes.List(), f.claims.List())
	f.size.Store(described.NodeCount)
	return described, nil
}

func waitForFirstList[T kube.Object](ctx context.Context, cache *kube.Cache[T]) error {
	err := cache.Wait(ctx)
	select {
	case <-cache.Synced():
		return nil
	default:
		return err
	}
}

func describe(known serverInfo, nodes []*node, claims []*clusterClaim) infov1beta1.Facts {
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(claims, func(a, b *clusterClaim) int { return cmp.Compare(a.Name, b.Name) })
	facts := infov1beta1.Facts{
		ClusterID: known.uid, Version: known.version, AgentVersion: version.String(), NodeCount: int32(len(nodes)),
	}
	facts.KubeVendor, facts.CloudVendor = vendors(known, nodes)

	var ready []infov1beta1.Node
	for _, n := range nodes {
		if summary := n.summary(); proxyapi.NodeReady(summary) {
			ready = append(ready, summary)
		} else {
			facts.NodeList = append(facts.NodeList, summary)
		}
	}
	facts.NodeList, facts.ReadyNodeCount = append(facts.NodeList, ready...), int32(len(ready))

	for _, c := range claims {
		if c.Name == idClaim {
			facts.ClusterID = c.Spec.Value
		}
		if len(facts.Claims) < maxClaims {
			facts.Claims = append(facts.Claims, infov1beta1.Claim{Name: c.Name, Value: c.Spec.Value})
		}
	}
	return facts
}
