package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

type detachOptions struct {
	writeFlags
	clusters          clusterNames
	purge, force, yes bool
}

func detachCommand(t *target) *cobra.Command {
	var o detachOptions
	cmd := &cobra.Command{
		Use: "detach [NAME...]", Short: "Remove clusters from the hub; their workloads stay",
		RunE: func(cmd *cobra.Command, names []string) error {
			o.clusters = append(o.clusters, names...)
			if err := o.clusters.complete(); err != nil {
				return err
			}
			var found map[string]leaver
			err := t.onHub(cmd, o.timeout, func(ctx context.Context, c call) (err error) {
				found, err = o.plan(ctx, c)
				return err
			})
			if err != nil || o.dryRun {
				return err
			}
			if err := confirm(cmd, o.yes); err != nil {
				return err
			}
			return t.onHub(cmd, o.timeout, func(ctx context.Context, c call) error {
				return o.clusters.each(c, func(name string) error { return o.detach(ctx, c, name, found[name].cluster) })
			})
		},
	}
	o.bind(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar((*[]string)(&o.clusters), "clusters", nil, "cluster names, separated by commas")
	flags.BoolVar(&o.purge, "purge", false, "also delete the objects that the works created")
	flags.BoolVar(&o.force, "force", false, "also remove works that a stock agent has not orphaned, though it may then delete their objects")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	return cmd
}

// leaver is what the hub has under a name. Its cluster may be gone already.
type leaver struct {
	cluster *clusterv1.ManagedCluster
	works   []*workv1.ManifestWork
	// awaited says that a new cluster asks for the name. It stays, and only the earlier one's works go.
	awaited bool
}

// plan says what will happen.
func (o *detachOptions) plan(ctx context.Context, c call) (map[string]leaver, error) {
	if _, err := kube.ClusterIdentities.On(c.client).Get(ctx, o.clusters[0]); explain.Unserved(err) {
		return nil, errors.New("this is not a Spokelet hub, and a stock hub deletes a cluster's workloads along with it: run `spokectl unjoin` on the cluster first, then delete its ManagedCluster")
	}
	found := map[string]leaver{}
	for _, name := range o.clusters {
		var l leaver
		var err error
		if l.cluster, err = kube.ManagedClusters.On(c.client).Get(ctx, name); absent(err) {
			// One that was detached before still has its namespace.
			var namespace *corev1.Namespace
			if namespace, err = kube.Namespaces.On(c.client).Get(ctx, name); absent(err) || err == nil && namespace.Labels[clusterv1.ClusterNameLabelKey] != name {
				err = fmt.Errorf("the hub has no cluster %q: `spokectl get clusters` lists those it has", name)
			}
		}
		if err != nil {
			return nil, err
		}
		if l.works, err = kube.ManifestWorks.On(c.client).In(name).List(ctx, kube.Selector{}); err != nil {
			return nil, err
		}
		if left := filter(l.works, isLeftBehind); o.force && len(left) > 0 && l.cluster != nil && l.cluster.DeletionTimestamp == nil {
			identity, err := kube.ClusterIdentities.On(c.client).Get(ctx, name)
			if err != nil && !absent(err) {
				return nil, err
			}
			if err != nil || identity.Spec.User == "" {
				l = leaver{works: left, awaited: true}
			}
		}
		found[name] = l
		c.sayf("%s", o.describe(name, l))
	}
	return found, nil
}

func isLeftBehind(work *workv1.ManifestWork) bool {
	return work.Labels[v1alpha1.LabelLeftBehind] != ""
}

func (o *detachOptions) describe(name string, l leaver) string {
	fate, header := "stay on the cluster", "will be removed from the hub, and its certificate will never work again."
	switch {
	case l.awaited:
		header = "waits to join, and stays. These works are an earlier cluster's, and will be removed from the hub."
	case l.cluster == nil:
		header = "is no longer on the hub."
	case o.purge && meta.IsStatusConditionTrue(l.cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable) && l.cluster.Spec.HubAcceptsClient:
		fate = "will be DELETED from the cluster, unless orphaned or, with a Spokelet agent, adopted"
	case o.purge:
		fate = "stay, because no agent is there to delete them"
	}
	if o.force {
		fate += " (with --force, a stock agent may delete those that it has not orphaned)"
	}
	lines := []string{name + " " + header}
	for _, work := range l.works {
		lines = append(lines, fmt.Sprintf("  work %s: its %d objects %s", work.Name, len(work.Spec.Workload.Manifests), fate))
	}
	return strings.Join(lines, "\n")
}

func (o *detachOptions) detach(ctx context.Context, c call, name string, cluster *clusterv1.ManagedCluster) error {
	if cluster != nil {
		if err := o.remove(ctx, c, cluster); err != nil {
			return err
		}
	}
	works := kube.Metadata(kube.ManifestWorks).On(c.client).In(name)
	var earlier kube.Selector
	_, err := kube.ManagedClusters.On(c.client).Get(ctx, name)
	usedAgain := err == nil
	if usedAgain {
		earlier.Labels = v1alpha1.LabelLeftBehind
	} else if !absent(err) {
		return err
	}
	left, err := works.List(ctx, earlier)
	if err != nil {
		return err
	}
	for _, work := range left {
		if !o.force {
			c.sayf("%s: work %s is left on the hub, since removing it might make a stock agent delete its objects; --force removes it", name, work.Name)
			continue
		}
		if _, err = works.SetFinalizer(ctx, work, workv1.ManifestWorkFinalizer, false); err == nil {
			_, err = works.Delete(ctx, work.Name, work.UID)
		}
		if err != nil && !absent(err) {
			return fmt.Errorf("remove work %s: %w", work.Name, err)
		}
	}
	if len(left) > 0 && !o.force {
		c.sayf("%s: to join this cluster again, accept it with --replace, which gives it those works. No token accepts the name while they are there", name)
	}
	if usedAgain {
		c.sayf("%s: the earlier cluster is detached, and the one that now asks for the name stays", name)
		return nil
	}
	c.sayf("%s: detached. Left: its namespace and ClusterIdentity on the hub, and the agent on the cluster, which `spokectl unjoin` removes", name)
	return nil
}

// remove deletes the cluster, and waits for the hub to see it off.
func (o *detachOptions) remove(ctx context.Context, c call, cluster *clusterv1.ManagedCluster) error {
	name, api := cluster.Name, kube.ManagedClusters.On(c.client)
	w := newWatcher(ctx)
	defer w.stop()
	var report string // written only by the watch, and read once that has stopped
	clusters := kube.NewCache(api, kube.CacheOptions[*clusterv1.ManagedCluster]{
		Selector: kube.Named(name),
		OnSync:   func(err error) { w.notify(api.Resource, err) },
		OnChange: func(change kube.Change[*clusterv1.ManagedCluster]) {
			if deleting := meta.FindStatusCondition(change.New.Status.Conditions, clusterv1.ManagedClusterConditionDeleting); deleting != nil {
				report = deleting.Message
			}
			w.notify(api.Resource, nil)
		},
	})
	w.running.Go(func() { clusters.Run(w.ctx) })
	if err := clusters.Wait(ctx); err != nil {
		return err
	}
	err := o.setPurge(ctx, api, cluster)
	if err == nil {
		_, err = api.Delete(ctx, name, cluster.UID)
	}
	if err != nil && !absent(err) {
		return err
	}
	err = w.until(ctx, c.progress(name), func() error {
		switch now := clusters.Get("", name); {
		case now == nil || now.UID != cluster.UID:
			return nil
		case slices.Contains(now.Finalizers, clusterv1.ManagedClusterFinalizer):
			return notYet{step: "the hub is taking back its works", advice: checkHub + ", and run this again"}
		default:
			return notYet{step: "the cluster is being deleted", advice: printable(fmt.Sprintf("it has the finalizers %q", now.Finalizers))}
		}
	})
	if w.stop(); report != "" {
		c.sayf("%s: %s", name, printable(report))
	}
	return err
}

func (o *detachOptions) setPurge(ctx context.Context, api kube.Resource[*clusterv1.ManagedCluster], cluster *clusterv1.ManagedCluster) error {
	var patch struct {
		Metadata struct {
			UID         types.UID               `json:"uid"`
			Annotations map[string]*metav1.Time `json:"annotations"`
		} `json:"metadata"`
	}
	var asked *metav1.Time // null takes back the purge of an interrupted run
	if o.purge {
		asked = &metav1.Time{Time: time.Now()}
		if cluster.DeletionTimestamp != nil {
			asked = cluster.DeletionTimestamp
		}
	} else if cluster.Annotations[v1alpha1.AnnotationPurge] == "" {
		return nil
	}
	patch.Metadata.UID, patch.Metadata.Annotations = cluster.UID, map[string]*metav1.Time{v1alpha1.AnnotationPurge: asked}
	_, err := api.Patch(ctx, cluster.Name, types.MergePatchType, patch)
	return err
}
