// Package machine is the controller of spokelet-gce. It creates the Compute Engine instance that each GCEMachine
// declares, and waits until a control plane has joined the hub, or a node has joined its cluster. Each step is
// written to the machine's status before the request goes to Google, so the process can be killed at any moment. The
// controller deletes only an instance that is labelled with the machine's UID.
package machine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/keymutex"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/machine/cloud"
	"github.com/spokelet/spokelet/internal/machine/script"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

const (
	// Compute Engine has no watch, so operations and instances are polled.
	operationPoll = 2 * time.Second
	instancePoll  = 5 * time.Minute
	// atOnce requeues a machine immediately, so that the next pass starts from the stored status.
	atOnce = time.Nanosecond

	firstBackoff = 2 * time.Second
	maxBackoff   = 10 * time.Minute
	maxMessage   = 1024
)

type controller struct {
	hub      *state.Hub
	compute  cloud.Compute
	settings script.Settings
	loop     *reconcile.Loop

	machines *state.Shared[*v1alpha1.GCEMachine]
	clusters *state.Shared[*clusterv1.ManagedCluster]
	works    *state.Shared[*worksummary.Work]
	// clusterLocks lets only one machine of a cluster be reconciled at a time, because each one's decisions depend on
	// the status of the others.
	clusterLocks keymutex.KeyMutex
}

// New returns the controller's loop, keyed by machine name.
func New(hub *state.Hub, compute cloud.Compute, settings script.Settings) *reconcile.Loop {
	c := &controller{
		hub: hub, compute: compute, settings: settings, clusterLocks: keymutex.NewHashed(256),
		machines: state.Watch(hub, kube.GCEMachines, kube.Selector{}), clusters: hub.Clusters(), works: hub.Works(),
	}
	c.loop = reconcile.New(reconcile.Options{Name: "machines", Workers: 8, Log: hub.Log}, c.reconcile)
	c.machines.OnChange(func(change kube.Change[*v1alpha1.GCEMachine]) {
		c.loop.Add(change.New.Name)
		c.enqueueWaiting(change.New.Spec.ClusterName, change.New.Name)
	})
	c.clusters.OnChange(func(change kube.Change[*clusterv1.ManagedCluster]) {
		for _, m := range c.machinesOf(change.New.Name) {
			if m.Spec.Role == v1alpha1.ControlPlane || isWaiting(m) {
				c.loop.Add(m.Name)
			}
		}
	})
	c.works.OnChange(func(change kube.Change[*worksummary.Work]) {
		owner := change.New.Labels[v1alpha1.LabelMachine]
		for _, m := range c.machinesOf(change.New.Namespace) {
			if string(m.UID) == owner || m.DeletionTimestamp != nil {
				c.loop.Add(m.Name)
			}
		}
	})
	// A deleted machine that is still waiting for its finalizer gets no event when its CRD is deleted, so watch the CRD
	// too.
	definition := state.Watch(hub, kube.CRDs, kube.Named(kube.GCEMachines.CRDName()))
	definition.OnChange(func(change kube.Change[*metav1.PartialObjectMetadata]) {
		if change.New.DeletionTimestamp != nil {
			for _, m := range c.machines.List() {
				c.loop.Add(m.Name)
			}
		}
	})
	return c.loop
}

func (c *controller) machinesOf(cluster string) []*v1alpha1.GCEMachine {
	return slices.DeleteFunc(c.machines.List(), func(m *v1alpha1.GCEMachine) bool {
		return m.Spec.ClusterName != cluster
	})
}

// enqueueWaiting enqueues the other machines of a cluster that may be waiting for the one that changed.
func (c *controller) enqueueWaiting(cluster, changed string) {
	for _, m := range c.machinesOf(cluster) {
		if m.Name != changed && isWaiting(m) {
			c.loop.Add(m.Name)
		}
	}
}

// isWaiting reports whether a machine's next step may depend on another machine or on its ManagedCluster.
func isWaiting(m *v1alpha1.GCEMachine) bool {
	ready := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady)
	independent := []string{reasonJoined, reasonJoining, reasonCreating, reasonDeleting}
	return ready == nil || !slices.Contains(independent, ready.Reason)
}

// pass holds the state of one reconciliation of one machine.
type pass struct {
	*controller
	// stored is the machine as the hub has it, and m is the copy that this pass changes. m is nil once the machine is
	// gone.
	m, stored *v1alpha1.GCEMachine
	// insertPendingFor is for how much longer an insert that was already sent could still produce an instance. It is
	// measured just before the pass asks Google for the instance.
	insertPendingFor time.Duration
}

func (c *controller) reconcile(ctx context.Context, name string) (time.Duration, error) {
	first := c.machines.Get("", name)
	if first == nil {
		return 0, nil
	}
	c.clusterLocks.LockKey(first.Spec.ClusterName)
	defer c.clusterLocks.UnlockKey(first.Spec.ClusterName) //nolint:errcheck // never fails
	p := &pass{controller: c, stored: c.machines.Get("", name)}
	if p.stored == nil || p.stored.UID != first.UID {
		return 0, nil
	}
	if err := undecodable.Spec(p.stored); err != nil {
		return 0, err
	}
	p.m = p.stored.DeepCopy()

	status := &p.m.Status
	last := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if last != nil && last.ObservedGeneration != p.m.Generation {
		status.Failure = nil // An edit or a deletion ends the backoff.
	}
	if status.Failure != nil && time.Until(status.Failure.RetryAt.Time) > 0 {
		return time.Until(status.Failure.RetryAt.Time), nil
	}
	result, err := p.run(ctx)
	if p.m == nil || apierrors.IsConflict(err) || ctx.Err() != nil {
		return 0, err
	}
	if err != nil {
		result = p.fail(err)
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: p.m.Generation,
		Reason: result.reason, Message: result.message,
	}
	if result.reason == reasonJoined {
		ready.Status = metav1.ConditionTrue
	}
	if meta.SetStatusCondition(&status.Conditions, ready) {
		c.hub.Log.Info(result.message, zap.String("machine", name), zap.String("state", result.reason))
	}
	return result.again, p.save(ctx)
}

// fail records an error and the time of the next retry in the status, so that neither an event nor a restart cuts
// the backoff short.
func (p *pass) fail(err error) outcome {
	result := outcome{reason: reasonError, message: err.Error()}
	if _, ok := errors.AsType[*cloud.Error](err); ok {
		result.reason = reasonGoogleError
	} else if errors.Is(err, errForeign) {
		result.reason = reasonForeign
	}
	result.message = strings.ToValidUTF8(result.message[:min(len(result.message), maxMessage)], "")
	failure := &v1alpha1.Failure{Message: result.message, Count: 1}
	if last := p.m.Status.Failure; last != nil {
		failure.Count += last.Count
	}
	result.again = wait.Jitter(backoff(failure.Count), 0.25)
	failure.RetryAt = metav1.NewTime(time.Now().Add(result.again)).Rfc3339Copy()
	p.m.Status.Failure = failure
	return result
}

func backoff(failures int32) time.Duration {
	return min(firstBackoff<<min(max(failures-1, 0), 16), maxBackoff)
}

// save writes the status if it differs, provided that nobody has changed the machine.
func (p *pass) save(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.m.Status, p.stored.Status) {
		return nil
	}
	saved, err := kube.GCEMachines.On(p.hub.Client).Update(ctx, p.m, "status")
	if err == nil {
		p.keep(saved)
	}
	return err
}

// keep continues the pass with the machine that the API server returned from a write.
func (p *pass) keep(saved *v1alpha1.GCEMachine) {
	p.stored = p.machines.Store(saved)
	p.m.ObjectMeta = saved.ObjectMeta
	p.enqueueWaiting(saved.Spec.ClusterName, saved.Name)
}
