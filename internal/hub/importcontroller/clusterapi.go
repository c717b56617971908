package importcontroller

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// keyDefinition is the loop's key for the CRD. A Cluster's key has a slash.
const keyDefinition = "definition"

// clusterAPI creates a ClusterImport for each Cluster API Cluster that is labelled for import. It runs its own
// watch of Clusters, because their CRD may be absent, and no controller starts until every shared cache has synced.
type clusterAPI struct {
	hub         *state.Hub
	loop        *reconcile.Loop
	imports     *state.Shared[*v1alpha1.ClusterImport]
	definitions *state.Shared[*capiDefinition]
	// clusters is nil while Clusters are not served.
	clusters atomic.Pointer[capiWatch]
}

// capiWatch is a running watch of Clusters, in one API version.
type capiWatch struct {
	*kube.Cache[*capiCluster]
	resource kube.Resource[*capiCluster]
	stop     func()
}

// NewClusterAPI returns the loop of the cluster-api controller, keyed by a Cluster's namespace and name.
func NewClusterAPI(hub *state.Hub) *reconcile.Loop {
	c := &clusterAPI{
		hub:         hub,
		imports:     watchImports(hub),
		definitions: state.Watch(hub, capiDefinitions, kube.Named(capiCRD)),
	}
	options := reconcile.Options{Name: "cluster-api", Workers: 4, MaxBackoff: maxBackoff, Log: hub.Log}
	c.loop = reconcile.New(options, c.reconcile)
	c.definitions.OnChange(func(kube.Change[*capiDefinition]) { c.loop.Add(keyDefinition) })
	c.imports.OnChange(func(change kube.Change[*v1alpha1.ClusterImport]) { c.loop.Add(keyOf(change.New)) })
	return c.loop
}

func (c *clusterAPI) reconcile(ctx context.Context, key string) (time.Duration, error) {
	if key == keyDefinition {
		c.watch(ctx, c.definitions.Get("", capiCRD).version())
		return 0, nil
	}
	namespace, name, _ := strings.Cut(key, "/")
	if clusters := c.clusters.Load(); clusters != nil {
		if cluster := clusters.Get(namespace, name); cluster != nil && cluster.needsImport() {
			return 0, c.createImport(ctx, clusters, cluster)
		}
	}
	return 0, nil
}

// watch switches the watch of labelled Clusters to the given API version. An empty version stops it.
func (c *clusterAPI) watch(ctx context.Context, version string) {
	if old := c.clusters.Load(); old != nil {
		if old.resource.Version == version {
			return
		}
		c.clusters.Store(nil)
		old.stop()
	}
	if version == "" {
		return
	}
	clusterType := kube.Type[*capiCluster]{Group: capiGroup, Version: version, Kind: "Cluster", Resource: "clusters"}
	clusters := &capiWatch{resource: clusterType.On(c.hub.Client)}
	failing := false
	clusters.Cache = kube.NewCache(clusters.resource, kube.CacheOptions[*capiCluster]{
		Selector: kube.Selector{Labels: v1alpha1.LabelImport + "=true"},
		Trim:     kube.WithoutManagedFields[*capiCluster],
		OnChange: func(change kube.Change[*capiCluster]) { c.loop.Add(keyOf(change.New)) },
		OnSync: func(err error) {
			if err != nil && !failing {
				c.hub.Log.Warn("cannot watch the Clusters of Cluster API", zap.Error(err))
			}
			failing = err != nil
		},
	})
	c.clusters.Store(clusters)
	clusters.stop = reconcile.Start(ctx, clusters.Run)
}

// createImport creates a Cluster's ClusterImport, and records that on the Cluster. It copies no
// labels, because the right to label a Cluster is not the right to label a ManagedCluster.
func (c *clusterAPI) createImport(ctx context.Context, clusters *capiWatch, cluster *capiCluster) error {
	secret := cluster.Name + "-kubeconfig"
	switch existing := c.imports.Get(cluster.Namespace, cluster.Name); {
	case existing == nil:
		created, err := clusterimport.Imports.On(c.hub.Client).In(cluster.Namespace).Create(ctx, &v1alpha1.ClusterImport{
			ObjectMeta: metav1.ObjectMeta{Name: cluster.Name, OwnerReferences: []metav1.OwnerReference{{
				APIVersion: capiGroup + "/" + clusters.resource.Version, Kind: clusters.resource.Kind,
				Name: cluster.Name, UID: cluster.UID,
			}}},
			Spec: v1alpha1.ClusterImportSpec{KubeconfigSecret: secret},
		})
		if err != nil {
			return fmt.Errorf("create its ClusterImport: %w", err)
		}
		c.hub.Log.Info("created ClusterImport for Cluster API", zap.String("import", keyOf(created)))
	case existing.Spec.KubeconfigSecret != secret, cluster.ownedByOther(existing):
		return fmt.Errorf("the ClusterImport %s is for another cluster: delete it", keyOf(existing))
	}
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: cluster.UID, Annotations: map[string]string{v1alpha1.AnnotationImportCreated: string(cluster.UID)},
	}}
	marked, err := clusters.resource.In(cluster.Namespace).Patch(ctx, cluster.Name, types.MergePatchType, patch)
	if err == nil {
		clusters.Store(marked)
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("annotate the Cluster: %w", err)
	}
	return nil
}
