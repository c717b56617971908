package delivery

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/hub/delivery/repos"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// source says what an owner has for the clusters that it targets.
type source interface {
	// Wants is complete if known. If it is not known yet, the cluster is visited again once it is.
	Wants(bundle.Cluster) (wants []plan.Want, known bool, err error)
	// Content is nil if it is not at hand. The cluster is visited again once it is.
	Content(cluster bundle.Cluster, input string) *bundle.Content
	// Picks returns the targets by which a bundle itself tells groups apart.
	Picks(bundle string) group.Targets
	EmptyFiles(cluster string) []string
	Report() repos.Report
}

// order is an owner's wishes at one time. Each new one has all of its clusters visited.
type order struct {
	generation              int64
	deleting, paused, keeps bool
	targets                 group.Targets
	groups                  *group.All
	source                  source
	revision                int
}

// owner is a Delivery or a GitRepo. Only the owner loop uses what follows ledger.
type owner struct {
	id     plan.Owner
	uid    types.UID
	ledger *ledger
	// outdated says that the owner changed while it was not watched. The hub may have been
	// restored and edited since, and one generation can then stand for two specs.
	outdated atomic.Bool

	follower *repos.Follower
	// written is the status as it is stored.
	written v1alpha1.GitRepoStatus
	// warm says that all clusters have been judged since the hub started.
	warm bool
	// progress is as other owners last heard of it.
	progress progress
}

// declared is what the two kinds of owner have in common.
type declared struct {
	metav1.Object
	targets       []v1alpha1.Target
	paused, keeps bool
	status        v1alpha1.GitRepoStatus
}

func (j *job) declared(id plan.Owner) *declared {
	if id.IsRepo() {
		if repo := j.gitRepos.Get(id.Namespace, id.Name); repo != nil {
			return &declared{repo, repo.Spec.Targets, repo.Spec.Paused, repo.Spec.KeepResources, repo.Status}
		}
	} else if d := j.deliveries.Get("", id.Name); d != nil {
		return &declared{d, d.Spec.Targets, false, d.Spec.KeepResources, v1alpha1.GitRepoStatus{RolloutStatus: d.Status}}
	}
	return nil
}

// api reaches an owner, and leaves a Delivery's objects out of the answers.
func (j *job) api(id plan.Owner) kube.Resource[*metav1.PartialObjectMetadata] {
	if id.IsRepo() {
		return kube.Metadata(kube.GitRepos).On(j.client).In(id.Namespace)
	}
	return kube.Metadata(kube.Deliveries).On(j.client)
}

func (j *job) followOwner(ctx context.Context, key string) (time.Duration, error) {
	id, _ := parseKey(key)
	d, o := j.declared(id), j.owner(id)
	held := d != nil && slices.Contains(d.GetFinalizers(), v1alpha1.FinalizerWorks)
	if o != nil && (!held || o.uid != d.GetUID() || o.outdated.Load()) {
		// Whoever took the finalizer off wants the works left alone.
		j.dismiss(o)
		o = nil
	}
	if !held {
		if d == nil || d.GetDeletionTimestamp() != nil {
			for _, cluster := range j.withDependents() {
				j.wakeDependents(cluster)
			}
			return 0, nil
		}
		return 0, j.setFinalizer(ctx, id, d, true)
	}
	if since := d.GetDeletionTimestamp(); since != nil && (o == nil || !o.ledger.current().deleting) {
		// An owner that is deleted along with its CRD or its namespace leaves its works as they are.
		if intact, err := j.api(id).IntactSince(ctx, since); err != nil {
			return 0, err
		} else if !intact {
			return 0, j.setFinalizer(ctx, id, d, false)
		}
	}
	if err := undecodable.Spec(d); err != nil {
		return 0, err // what is missing may be the very objects or targets
	}
	if o == nil {
		o = &owner{id: id, uid: d.GetUID(), ledger: newLedger(), written: d.status}
	}
	report := j.renew(ctx, o, d)
	if now := (progress{o.ledger.current(), report.Fetched, report.Reason, report.Busy}); now != o.progress {
		for _, cluster := range j.withDependents() {
			if concerns(o.progress, now, j.clusters.Get("", cluster)) {
				j.wakeDependents(cluster)
			}
		}
		o.progress = now
	}
	if d.GetDeletionTimestamp() != nil && o.ledger.empty() {
		return j.release(ctx, id, d)
	}
	return 0, j.writeStatus(ctx, o, report)
}

// renew gives the owner a new order, if anything that it follows from has changed.
func (j *job) renew(ctx context.Context, o *owner, d *declared) repos.Report {
	last := o.ledger.current()
	next := &order{
		generation: d.GetGeneration(), deleting: d.GetDeletionTimestamp() != nil, paused: d.paused, keeps: d.keeps,
		groups: j.allGroups(),
	}
	switch declared := d.Object.(type) {
	case *v1alpha1.GitRepo:
		if o.follower == nil {
			o.follower = j.pool.Follow(ctx, declared, fleet{j, o.id})
		}
		o.follower.Update(declared)
		next.source = o.follower
	case *v1alpha1.Delivery:
		if last != nil && last.generation == next.generation {
			next.source = last.source
		} else {
			next.source = newInline(declared, j.deliveries.Cache)
		}
	}
	report := next.source.Report()
	next.revision = report.Revision
	if last != nil && last.generation == next.generation && last.groups == next.groups && last.revision == next.revision {
		return report
	}
	next.targets = group.NewTargets(d.targets)

	// The order is in force before the clusters are read, so that none that changes meanwhile is missed.
	o.ledger.begin(next)
	j.mu.Lock()
	j.owners[o.id] = o
	j.mu.Unlock()
	var concerned []string
	for _, cluster := range j.clusters.List() {
		if next.targets.Select(next.groups.Facts(cluster)) || len(plan.Survey(o.id, j.works.In(cluster.Name))) > 0 {
			concerned = append(concerned, cluster.Name)
		}
	}
	j.visit(o.id, o.ledger.expect(concerned)...)
	return report
}

func (j *job) dismiss(o *owner) {
	j.mu.Lock()
	delete(j.owners, o.id)
	j.mu.Unlock()
	if o.follower != nil {
		o.follower.Stop()
	}
}

// release lets a deleted owner go, once the API server agrees that it has no works.
func (j *job) release(ctx context.Context, id plan.Owner, d *declared) (time.Duration, error) {
	works, err := kube.Metadata(kube.ManifestWorks).
		On(j.client).
		List(ctx, kube.Selector{Labels: labels.FormatLabels(id.Labels())})
	if err != nil {
		return 0, fmt.Errorf("list the works of %s: %w", id, err)
	}
	for _, work := range works {
		if plan.OwnerOf(work.Labels) == id && !plan.LeftBehind(work) &&
			standingOf(j.clusters.Get("", work.Namespace)) != gone {
			return time.Second, nil // the watch is behind
		}
	}
	return 0, j.setFinalizer(ctx, id, d, false)
}

func (j *job) setFinalizer(ctx context.Context, id plan.Owner, d *declared, present bool) error {
	_, err := j.api(id).SetFinalizer(ctx, d, v1alpha1.FinalizerWorks, present)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("set the finalizer of %s: %w", id, err)
	}
	return nil
}

// fleet is what a repository's follower knows of the clusters.
type fleet struct {
	*job
	id plan.Owner
}

func (f fleet) Targeted(by []v1alpha1.Target) (targeted []bundle.Cluster) {
	targets, groups := group.NewTargets(by), f.allGroups()
	for _, cluster := range f.clusters.List() {
		if facts := groups.Facts(cluster); standingOf(cluster) >= offline && targets.Select(facts) {
			targeted = append(targeted, facts)
		}
	}
	return targeted
}

func (f fleet) Carried(cluster string) (inputs []string) {
	for _, work := range f.works.In(cluster) {
		if plan.OwnerOf(work.Labels) == f.id && work.Written.Input != "" {
			inputs = append(inputs, work.Written.Input)
		}
	}
	return inputs
}

func (f fleet) Answered(cluster string) {
	f.visit(f.id, cluster)
	f.wakeDependents(cluster)
}

func (f fleet) Reported() { f.ownerLoop.Add(ownerKey(f.id)) }
