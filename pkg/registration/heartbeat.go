package registration

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// attend keeps an accepted cluster's heartbeat and status, and says when it is next due.
func (l *link) attend(ctx context.Context, cluster *clusterv1.ManagedCluster, d decision) (time.Duration, error) {
	if !l.registers() {
		return d.again, l.writeStatus(ctx, cluster, d)
	}
	period := managedcluster.LeasePeriod(cluster)
	// Available may only be claimed back on the strength of a new heartbeat.
	missed := missedBeats(cluster)
	// `spokectl accept --replace` waits for a beat from the new certificate.
	if certPEM := l.credential.Load().certPEM; missed || time.Since(l.lastBeat) >= period || !bytes.Equal(certPEM, l.beatWith) {
		err := l.beat(ctx)
		if apierrors.IsConflict(err) {
			err = l.beat(ctx) // a clone renews the same Lease
		}
		if err != nil {
			return 0, fmt.Errorf("renew Lease: %w", err)
		}
		l.beatWith = certPEM
	}
	nextBeat := max(time.Until(l.lastBeat.Add(period)), time.Millisecond)
	return soonest(nextBeat, d.again), l.writeStatus(ctx, cluster, d)
}

// missedBeats reports whether the hub has marked the cluster as silent.
func missedBeats(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionPresentAndEqual(
		cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown)
}

// beat takes one request: it builds on the answer to the last.
func (l *link) beat(ctx context.Context) (err error) {
	leases, lease := kube.Leases.On(l.client).In(l.name), l.lease
	l.lease = nil
	if lease == nil {
		if lease, err = leases.Get(ctx, ocm.LeaseName); err != nil {
			return err
		}
	}
	undecodable.Unmark(lease) // the Lease is this agent's, so nothing in it needs keeping
	lease.Spec.RenewTime = new(metav1.NowMicro())
	l.lease, err = leases.Update(ctx, lease)
	if err != nil {
		return err
	}
	l.lastBeat = time.Now()
	lastContact.SetToCurrentTime()
	return nil
}

// describe writes into status what the agent knows of its cluster and its certificate.
func (l *link) describe(status *clusterv1.ManagedClusterStatus) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionTrue,
		Reason: "ManagedClusterJoined", Message: "The agent has joined the hub.",
	})
	meta.SetStatusCondition(&status.Conditions, l.certificateCondition())
	l.facts.fill(status)
	status.ClusterClaims = withCAClaims(status.ClusterClaims, l.credential.Load())
}

func (l *link) writeStatus(ctx context.Context, cluster *clusterv1.ManagedCluster, d decision) error {
	if d.value == "" {
		return nil
	}
	status := cluster.Status.DeepCopy()
	// Two agents would undo each other's descriptions, so the last one from before the report of a clone stays.
	if frozen := d.state == Cloned && v1alpha1.IsCloned(cluster) && !missedBeats(cluster); !frozen {
		if l.registers() {
			l.describe(status)
		}
		if err := l.publishInfo(status, cluster); err != nil {
			return err
		}
	}
	l.instance.publish(status, d)
	if equality.Semantic.DeepEqual(status, &cluster.Status) {
		return nil
	}
	if !d.answer && !l.statusPace.TryAccept() {
		l.loop.AddAfter("", statusPeriod)
		return nil
	}
	// Field by field, so that what a newer hub keeps in status stays.
	patch := append(kube.AtVersion(cluster.ResourceVersion),
		kube.Operation{Op: "add", Path: "/status/conditions", Value: status.Conditions},
		kube.Operation{Op: "add", Path: "/status/version", Value: status.Version},
		kube.Operation{Op: "add", Path: "/status/capacity", Value: status.Capacity},
		kube.Operation{Op: "add", Path: "/status/allocatable", Value: status.Allocatable},
		kube.Operation{Op: "add", Path: "/status/clusterClaims", Value: status.ClusterClaims})
	written, err := kube.ManagedClusters.On(l.client).Patch(ctx, l.name, types.JSONPatchType, patch, "status")
	if apierrors.IsConflict(err) {
		return nil // the newer version is on its way through the watch
	} else if err != nil {
		return fmt.Errorf("write the cluster's status: %w", err)
	}
	l.instance.observe(written, time.Now())
	l.cluster.Store(written)
	l.wake()
	return nil
}

// certificateCondition names the agent. So one that was replaced sees its
// successor's status differ, tries to write, and learns of it by the refusal.
func (l *link) certificateCondition() metav1.Condition {
	current := l.credential.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	condition := metav1.Condition{
		Type: ocm.ConditionCertificateRotated, Status: metav1.ConditionTrue, Reason: "ClientCertificateUpdated",
		Message: fmt.Sprintf("The certificate of agent %s is valid until %s.", current.Agent, current.certificate.Leaf.NotAfter.UTC().Format(time.RFC3339)),
	}
	if l.renewalFails {
		condition.Status, condition.Reason = metav1.ConditionFalse, "ClientCertificateUpdateFailed"
		condition.Message += " The agent cannot renew it; its /readyz and log say why."
	}
	return condition
}
