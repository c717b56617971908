// Package delivery turns each Delivery and GitRepo into ManifestWorks.
//
// One loop follows each owner: its finalizer, its source and its status. The
// other takes one owner on one cluster a step further, as package plan decides.
// What is delivered is known from the works alone.
package delivery

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/hub/delivery/repos"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

type job struct {
	client     *kube.Client
	log        *zap.Logger
	clusters   *state.Shared[*clusterv1.ManagedCluster]
	sets       *state.Shared[*clusterv1beta2.ManagedClusterSet]
	works      *state.Shared[*worksummary.Work]
	deliveries *state.Shared[*v1alpha1.Delivery]
	gitRepos   *state.Shared[*v1alpha1.GitRepo]
	pool       *repos.Pool
	// ownerLoop is keyed by namespace/name, and clusterLoop by namespace/name/cluster.
	ownerLoop, clusterLoop *reconcile.Loop

	mu     sync.RWMutex
	owners map[plan.Owner]*owner
	groups *group.All // nil after a change
	// dependents has, by cluster, the owners that may be waiting for another bundle or owner.
	dependents map[string]sets.Set[plan.Owner]
}

// New returns the job's loops, and what to call once they have ended.
func New(hub *state.Hub) (loops []*reconcile.Loop, stop func()) {
	j := &job{
		client: hub.Client, log: hub.Log, clusters: hub.Clusters(), works: hub.Works(),
		sets:       state.Watch(hub, kube.ManagedClusterSets, kube.Selector{}),
		deliveries: state.Watch(hub, kube.Deliveries, kube.Selector{}),
		gitRepos:   state.Watch(hub, kube.GitRepos, kube.Selector{}),
		pool:       repos.NewPool(hub.Client, hub.Log),
		owners:     map[plan.Owner]*owner{}, dependents: map[string]sets.Set[plan.Owner]{},
	}
	j.ownerLoop = reconcile.New(reconcile.Options{Name: "delivery-owners", Workers: 4, Log: hub.Log}, j.followOwner)
	j.clusterLoop = reconcile.New(reconcile.Options{Name: "delivery", Workers: 24, Log: hub.Log}, j.serveCluster)
	j.clusters.OnChange(j.clusterChanged)
	j.works.OnChange(j.workChanged)
	j.sets.OnChange(j.groupChanged)
	j.deliveries.OnChange(ownerChanged[*v1alpha1.Delivery](j))
	j.gitRepos.OnChange(ownerChanged[*v1alpha1.GitRepo](j))
	return []*reconcile.Loop{j.ownerLoop, j.clusterLoop}, j.pool.Close
}

func ownerKey(id plan.Owner) string { return id.Namespace + "/" + id.Name }

func parseKey(key string) (id plan.Owner, cluster string) {
	id.Namespace, key, _ = strings.Cut(key, "/")
	id.Name, cluster, _ = strings.Cut(key, "/")
	return id, cluster
}

func (j *job) visit(id plan.Owner, clusters ...string) {
	for _, cluster := range clusters {
		j.clusterLoop.Add(ownerKey(id) + "/" + cluster)
	}
}

func (j *job) owner(id plan.Owner) *owner {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.owners[id]
}

func (j *job) allOwners() []*owner {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return slices.Collect(maps.Values(j.owners))
}

// allGroups returns the same pointer until a group changes.
func (j *job) allGroups() *group.All {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.groups == nil {
		j.groups = new(group.NewAll(j.sets.List()))
	}
	return j.groups
}

func ownerChanged[T state.Object](j *job) func(kube.Change[T]) {
	return func(change kube.Change[T]) {
		var none T
		old, now := change.Old, change.New
		id := plan.Owner{Namespace: now.GetNamespace(), Name: now.GetName()}
		if o := j.owner(id); o != nil && change.Relisted {
			o.outdated.Store(true)
		}
		if change.Deleted || change.Relisted || old == none || !sameSpec(old, now) ||
			!slices.Equal(old.GetFinalizers(), now.GetFinalizers()) || !maps.Equal(old.GetAnnotations(), now.GetAnnotations()) {
			j.ownerLoop.Add(ownerKey(id))
		}
	}
}

// sameSpec also sees the start of a deletion, which raises the generation.
func sameSpec(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration()
}

func (j *job) groupChanged(change kube.Change[*clusterv1beta2.ManagedClusterSet]) {
	if !change.Deleted && !change.Relisted && change.Old != nil && sameSpec(change.Old, change.New) &&
		maps.Equal(change.Old.Labels, change.New.Labels) {
		return
	}
	j.mu.Lock()
	j.groups = nil
	j.mu.Unlock()
	for _, o := range j.allOwners() {
		j.ownerLoop.Add(ownerKey(o.id))
	}
}

func (j *job) clusterChanged(change kube.Change[*clusterv1.ManagedCluster]) {
	if !change.Deleted && change.Old != nil && sameFacts(change.Old, change.New) &&
		standingOf(change.Old) == standingOf(change.New) {
		return
	}
	for _, o := range j.allOwners() {
		j.visit(o.id, change.New.Name)
	}
}

func sameFacts(a, b *clusterv1.ManagedCluster) bool {
	return a.UID == b.UID && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		a.Status.Version == b.Status.Version
}

func (j *job) workChanged(change kube.Change[*worksummary.Work]) {
	old, now := change.Old, change.New
	// Of a work that is refused, the status by manifest counts too, which the cache leaves out.
	if !change.Deleted && !change.Relisted && old != nil && sameSpec(old, now) &&
		maps.Equal(old.Labels, now.Labels) && !plan.Refused(now) &&
		plan.Annotation(old.Written) == plan.Annotation(now.Written) && slices.Equal(verdicts(old), verdicts(now)) {
		return
	}
	id := plan.OwnerOf(now.Labels)
	if change.Deleted || plan.Vacating(now) || old != nil && plan.OwnerOf(old.Labels) != id {
		// Its name may be one that another owner waits for.
		for _, o := range j.allOwners() {
			if o.id == id || o.ledger.troubledAt(now.Namespace) || old != nil && o.id == plan.OwnerOf(old.Labels) {
				j.visit(o.id, now.Namespace)
			}
		}
	} else if j.owner(id) != nil {
		j.visit(id, now.Namespace)
	}
	j.wakeDependents(now.Namespace)
}

// verdicts are a work's conditions without their times.
func verdicts(work *worksummary.Work) []metav1.Condition {
	conditions := slices.Clone(work.Status.Conditions)
	for i := range conditions {
		conditions[i].LastTransitionTime = metav1.Time{}
	}
	return conditions
}

// standing is what a cluster's own state allows.
type standing int

const (
	// gone is also a cluster that is being deleted. Its works are not this job's any more.
	gone standing = iota
	// denied has its works left alone.
	denied
	// offline has its works kept current, and loses none.
	offline
	online
)

func standingOf(cluster *clusterv1.ManagedCluster) standing {
	switch {
	case cluster == nil || cluster.DeletionTimestamp != nil:
		return gone
	case !cluster.Spec.HubAcceptsClient:
		return denied
	case !clusterstate.Online(cluster):
		return offline
	}
	return online
}
