package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/registration"
	"github.com/spokelet/spokelet/pkg/work/saved"
)

// How long unjoin waits for each party that may be dead.
const (
	unjoinAgentWait = 5 * time.Second
	unjoinPodsWait  = 40 * time.Second
	unjoinHubWait   = 10 * time.Second
)

// stopAgent sees to it that the agent neither joins again nor acts on what the hub does next.
func (o *unjoinOptions) stopAgent(ctx context.Context, c call) error {
	secrets := kube.Secrets.On(c.client).In(o.namespace)
	if err := deleteNamed(ctx, secrets, ocm.BootstrapSecret, v1alpha1.PendingSecret); err != nil {
		return err
	}
	if err := o.askAgent(ctx, c); err != nil {
		return err
	}
	// The chart has one namespace, so an agent elsewhere was installed some other way.
	if o.namespace != ocm.AgentNamespace {
		return nil
	}
	if err := install.StopAgent(ctx, c.client); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, unjoinPodsWait)
	defer cancel()
	if err := install.AwaitNoPods(patience, c.client, o.namespace, install.AgentLabels().String()); err != nil && ctx.Err() == nil {
		c.notef("Going on, since the agent now loses its rights: %v.", err)
	}
	return install.RemoveAgent(ctx, c.client)
}

func (o *unjoinOptions) askAgent(ctx context.Context, c call) error {
	secrets := kube.Metadata(kube.Secrets).On(c.client).In(o.namespace)
	secret, err := secrets.Get(ctx, ocm.HubSecret)
	if err == nil && secret.Annotations[v1alpha1.AnnotationLeaving] == "" {
		ask := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationLeaving: v1alpha1.LeavingAsked}}}
		_, err = secrets.Patch(ctx, ocm.HubSecret, types.MergePatchType, ask)
	}
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, unjoinAgentWait)
	defer cancel()
	w := newWatcher(patience)
	defer w.stop()
	watched := watch(w, secrets, kube.Named(ocm.HubSecret))
	if w.until(patience, silently, func() error {
		if now := watched.Get(o.namespace, ocm.HubSecret); now == nil || now.Annotations[v1alpha1.AnnotationLeaving] != v1alpha1.LeavingStopped {
			return notYet{}
		}
		return nil
	}) != nil {
		c.notef("The agent does not answer. If you run it yourself, make sure that it is stopped.")
	}
	return ctx.Err()
}

// reportedAsCloned is false if the hub does not answer, which must not keep a cluster from leaving.
func reportedAsCloned(ctx context.Context, c *registration.AgentCredential) bool {
	ctx, cancel := context.WithTimeout(ctx, unjoinAgentWait)
	defer cancel()
	cluster, err := kube.ManagedClusters.On(c.Hub).Get(ctx, c.Cluster)
	return err == nil && v1alpha1.IsCloned(cluster)
}

// tellHub reports the cluster as gone, and returns what came of that. No
// answer of the hub's keeps a cluster from leaving.
func tellHub(ctx context.Context, c *registration.AgentCredential) string {
	if c == nil {
		return "No hub was told, for lack of a certificate. If one still lists this cluster, run `spokectl detach` against it."
	}
	ctx, cancel := context.WithTimeout(ctx, unjoinHubWait)
	defer cancel()
	remedy := fmt.Sprintf("ManagedCluster %s and its works are left there: run `spokectl detach --clusters %[1]s` against the hub.", c.Cluster)
	clusters, told := kube.ManagedClusters.On(c.Hub), false
	// The hub answers by taking the certificate's rights away, which no watch would show.
	var failure error
	for backoff := (retry.Backoff{Max: time.Second}); retry.Sleep(ctx, backoff.Next()); {
		cluster, err := clusters.Get(ctx, c.Cluster)
		if err == nil && !told {
			_, err = clusters.Update(ctx, withLeft(cluster), "status")
			told = err == nil
		}
		switch refused := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err); {
		case absent(err), told && refused:
			return "The hub has let go of the cluster."
		case refused:
			return "The hub no longer takes the agent's certificate. Unless it has removed them already, " + remedy
		case failure == nil || ctx.Err() == nil:
			failure = err
		}
	}
	if told {
		return "The hub shows the cluster as gone, but has not removed it. " + remedy
	}
	return fmt.Sprintf("The hub was not told: %v. %s", explain.Hub(c.Hub.Host(), cmp.Or(failure, ctx.Err())), remedy)
}

func withLeft(cluster *clusterv1.ManagedCluster) *clusterv1.ManagedCluster {
	for _, condition := range []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionFalse},
		{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionUnknown},
	} {
		condition.Reason, condition.Message = v1alpha1.ReasonClusterLeft, "The cluster has left the hub."
		meta.SetStatusCondition(&cluster.Status.Conditions, condition)
	}
	return cluster
}

func (o *unjoinOptions) removeState(ctx context.Context, client *kube.Client) error {
	secrets := kube.Metadata(kube.Secrets).On(client).In(o.namespace)
	copies, err := secrets.List(ctx, kube.Selector{Labels: saved.Label})
	for _, secret := range copies {
		err = errors.Join(err, deleteNamed(ctx, secrets, secret.Name))
	}
	if err != nil {
		return err
	}
	if err := deleteNamed(ctx, kube.Leases.On(client).In(o.namespace), ocm.AgentLock, ocm.RegistrationLock, ocm.WorkLock, ocm.ProxyLock); err != nil {
		return err
	}
	return deleteNamed(ctx, secrets, v1alpha1.PendingSecret, ocm.HubSecret)
}

func deleteNamed[T kube.Object](ctx context.Context, resource kube.Resource[T], names ...string) error {
	for _, name := range names {
		if _, err := resource.Delete(ctx, name, ""); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
