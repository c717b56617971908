// Package importcontroller has two controllers. One carries out ClusterImports, and the
// other creates them for the Cluster API Clusters that are labelled for import.
//
// At most one attempt runs for a ClusterImport, a cluster name or a cluster. The import's
// join token is revoked when it finishes, when its spec changes and when it is deleted.
// Once a ClusterImport is Imported, the hub never contacts that cluster for it again.
package importcontroller

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

type importer struct {
	hub        *state.Hub
	loop       *reconcile.Loop
	imports    *state.Shared[*v1alpha1.ClusterImport]
	clusters   *state.Shared[*clusterv1.ManagedCluster]
	identities *state.Shared[*v1alpha1.ClusterIdentity]
	requests   *state.Requests
	// slots limits how many installations run at once.
	slots chan struct{}

	mu sync.Mutex
	// attempts has the latest attempt of each unfinished import, by key.
	attempts map[string]*attempt
	// awaited has the cluster name of each unfinished import, by key.
	awaited map[string]string
	// locked has the cluster names and UIDs that attempts are working on.
	locked map[string]bool
}

// New returns the loop of the import controller, keyed by a ClusterImport's namespace and name.
func New(hub *state.Hub) *reconcile.Loop {
	m := &importer{
		hub:        hub,
		imports:    watchImports(hub),
		clusters:   hub.Clusters(),
		identities: hub.Identities(),
		requests:   hub.Requests(),
		slots:      make(chan struct{}, task.ImportTasks),
		attempts:   map[string]*attempt{},
		awaited:    map[string]string{},
		locked:     map[string]bool{},
	}
	m.loop = reconcile.New(reconcile.Options{Name: "import", Workers: 4, Log: hub.Log}, m.reconcile)
	m.imports.OnChange(func(c kube.Change[*v1alpha1.ClusterImport]) { m.loop.Add(keyOf(c.New)) })
	m.clusters.OnChange(func(c kube.Change[*clusterv1.ManagedCluster]) { m.enqueueFor(c.New.Name) })
	m.identities.OnChange(func(c kube.Change[*v1alpha1.ClusterIdentity]) { m.enqueueFor(c.New.Name) })
	m.requests.OnChange(m.enqueueFor)
	return m.loop
}

func watchImports(hub *state.Hub) *state.Shared[*v1alpha1.ClusterImport] {
	return state.Watch(hub, clusterimport.Imports, kube.Selector{})
}

func keyOf[T kube.Object](obj T) string { return obj.GetNamespace() + "/" + obj.GetName() }

// enqueueFor enqueues the unfinished imports that use a cluster name.
func (m *importer) enqueueFor(cluster string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, name := range m.awaited {
		if name == cluster {
			m.loop.Add(key)
		}
	}
}

func (m *importer) reconcile(ctx context.Context, key string) (time.Duration, error) {
	namespace, name, _ := strings.Cut(key, "/")
	imp := m.imports.Get(namespace, name)
	a := m.track(key, imp)
	switch {
	case a != nil && !a.isFor(imp):
		// Wait until the outdated attempt can write nothing more. It enqueues the key when it has ended.
		if a.cancel(); !a.report().ended {
			return 0, nil
		}
		m.setAttempt(key, nil)
		return m.reconcile(ctx, key)
	case imp == nil:
		return 0, clusterimport.Revoke(ctx, m.hub.Client, clusterimport.TokenID(key))
	case imp.Status.State == v1alpha1.ImportImported:
		m.setAttempt(key, nil)
		return 0, nil
	case undecodable.Spec(imp) != nil:
		return 0, undecodable.Spec(imp)
	}

	status, again := m.next(ctx, key, imp, a)
	status.ClusterName, status.ObservedGeneration = clusterimport.ClusterName(imp), imp.Generation
	if equality.Semantic.DeepEqual(status, imp.Status) {
		return again, nil
	}
	// A finished import needs no join token, and a changed spec needs a new one. The old
	// token is revoked before the status is written, because nothing would retry afterwards.
	if status.State == v1alpha1.ImportImported || imp.Status.ObservedGeneration != imp.Generation {
		if err := clusterimport.Revoke(ctx, m.hub.Client, clusterimport.TokenID(key)); err != nil {
			return 0, err
		}
	}
	return again, m.write(ctx, imp, status)
}

// next returns the status that an import has now, and starts an attempt if one is due.
func (m *importer) next(
	ctx context.Context, key string, imp *v1alpha1.ClusterImport, a *attempt,
) (v1alpha1.ClusterImportStatus, time.Duration) {
	status, pause := imp.Status, time.Duration(0)
	if a != nil {
		report := a.report()
		if status = report.applyTo(status); !report.ended || status.State == v1alpha1.ImportImported {
			return status, 0
		}
		pause = time.Until(report.retryAt)
	}
	name := clusterimport.ClusterName(imp)
	if done, ok := importedStatus(status, m.requests.Of(name), m.identities.Get("", name), m.clusters.Get("", name)); ok {
		return done, 0
	}
	if imp.Status.ObservedGeneration != imp.Generation {
		status.State, status.Message, status.InstalledAt = v1alpha1.ImportWaiting, "The hub is checking the cluster.", nil
		return status, time.Millisecond
	}
	if status.InstalledAt != nil {
		status, pause = joiningStatus(status, m.clusters.Get("", name), time.Now())
	}
	if pause <= 0 {
		m.start(ctx, key, imp, a)
	}
	return status, pause
}

func (m *importer) write(ctx context.Context, imp *v1alpha1.ClusterImport, status v1alpha1.ClusterImportStatus) error {
	changed := *imp
	changed.Status = status
	saved, err := clusterimport.Imports.On(m.hub.Client).In(imp.Namespace).Update(ctx, &changed, "status")
	if err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	m.imports.Store(saved)
	if status.State != imp.Status.State {
		m.hub.Log.Info("import", zap.String("import", keyOf(imp)),
			zap.String("state", string(status.State)), zap.String("message", status.Message))
	}
	if status.State == v1alpha1.ImportImported {
		m.loop.Add(keyOf(imp)) // so that the next reconcile drops its attempt
	}
	return nil
}

// track records which cluster an import waits for, and returns its latest attempt.
func (m *importer) track(key string, imp *v1alpha1.ClusterImport) *attempt {
	m.mu.Lock()
	defer m.mu.Unlock()
	if imp == nil || imp.Status.State == v1alpha1.ImportImported {
		delete(m.awaited, key)
	} else {
		m.awaited[key] = clusterimport.ClusterName(imp)
	}
	return m.attempts[key]
}

func (m *importer) setAttempt(key string, a *attempt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a == nil {
		delete(m.attempts, key)
	} else {
		m.attempts[key] = a
	}
}
