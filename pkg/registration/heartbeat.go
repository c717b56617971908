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
)

// reportToHub renews an accepted cluster's Lease and updates its status. It returns when it must run again.
func (h *hubConnection) reportToHub(
	ctx context.Context, cluster *clusterv1.ManagedCluster, d decision,
) (time.Duration, error) {
	if !h.registers() {
		return d.again, h.writeStatus(ctx, cluster, d)
	}
	period := managedcluster.LeasePeriod(cluster)
	// Once the hub has marked the cluster unreachable, the agent must send a heartbeat before it reports Available.
	missed := markedUnreachable(cluster)
	// `spokectl accept --replace` waits for a heartbeat that was sent with the new certificate.
	certPEM := h.credential.Load().certPEM
	if missed || time.Since(h.lastHeartbeat) >= period || !bytes.Equal(certPEM, h.heartbeatCert) {
		err := h.renewLease(ctx)
		if apierrors.IsConflict(err) {
			err = h.renewLease(ctx) // a clone renews the same Lease
		}
		if err != nil {
			return 0, fmt.Errorf("renew Lease: %w", err)
		}
		h.heartbeatCert = certPEM
	}
	nextHeartbeat := max(time.Until(h.lastHeartbeat.Add(period)), time.Millisecond)
	return soonest(nextHeartbeat, d.again), h.writeStatus(ctx, cluster, d)
}

// markedUnreachable reports whether the hub has noticed that the heartbeat stopped.
func markedUnreachable(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionPresentAndEqual(
		cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown)
}

// renewLease sends a heartbeat. That usually takes one request, because it reuses the Lease from the last reply.
func (h *hubConnection) renewLease(ctx context.Context) (err error) {
	leases, lease := kube.Leases.On(h.client).In(h.name), h.lease
	h.lease = nil
	if lease == nil {
		if lease, err = leases.Get(ctx, ocm.LeaseName); err != nil {
			return err
		}
	}
	undecodable.Unmark(lease) // the Lease is this agent's, so nothing in it needs keeping
	lease.Spec.RenewTime = new(metav1.NowMicro())
	h.lease, err = leases.Update(ctx, lease)
	if err != nil {
		return err
	}
	h.lastHeartbeat = time.Now()
	lastContact.SetToCurrentTime()
	return nil
}

// describe writes into status what the agent knows of its cluster and its certificate.
func (h *hubConnection) describe(status *clusterv1.ManagedClusterStatus) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionTrue,
		Reason: "ManagedClusterJoined", Message: "The agent has joined the hub.",
	})
	meta.SetStatusCondition(&status.Conditions, h.certificateCondition())
	h.facts.fill(status)
	status.ClusterClaims = withCAClaims(status.ClusterClaims, h.credential.Load())
}

func (h *hubConnection) writeStatus(ctx context.Context, cluster *clusterv1.ManagedCluster, d decision) error {
	if d.value == "" {
		return nil
	}
	status := cluster.Status.DeepCopy()
	// Two agents would undo each other's descriptions, so the last one from before the report of a clone stays.
	if frozen := d.state == Cloned && managedcluster.IsCloned(cluster) && !markedUnreachable(cluster); !frozen {
		if h.registers() {
			h.describe(status)
		}
		if err := h.publishInfo(status, cluster); err != nil {
			return err
		}
	}
	h.instance.publish(status, d)
	if equality.Semantic.DeepEqual(status, &cluster.Status) {
		return nil
	}
	if !d.answer && !h.statusLimiter.TryAccept() {
		h.loop.AddAfter("", statusPeriod)
		return nil
	}
	// The patch names each field, so that it keeps any fields that a newer hub has added to the status.
	patch := append(kube.AtVersion(cluster.ResourceVersion),
		kube.Operation{Op: "add", Path: "/status/conditions", Value: status.Conditions},
		kube.Operation{Op: "add", Path: "/status/version", Value: status.Version},
		kube.Operation{Op: "add", Path: "/status/capacity", Value: status.Capacity},
		kube.Operation{Op: "add", Path: "/status/allocatable", Value: status.Allocatable},
		kube.Operation{Op: "add", Path: "/status/clusterClaims", Value: status.ClusterClaims})
	written, err := kube.ManagedClusters.On(h.client).Patch(ctx, h.name, types.JSONPatchType, patch, "status")
	if apierrors.IsConflict(err) {
		return nil // the newer version is on its way through the watch
	} else if err != nil {
		return fmt.Errorf("write the cluster's status: %w", err)
	}
	h.instance.observe(written, time.Now())
	h.cluster.Store(written)
	h.wake()
	return nil
}

// certificateCondition has the agent's name in its message. An agent that was replaced therefore sees a status that
// differs from its own, tries to write it, and learns from the refusal that it has lost its rights.
func (h *hubConnection) certificateCondition() metav1.Condition {
	current := h.credential.Load()
	h.mu.Lock()
	defer h.mu.Unlock()
	condition := metav1.Condition{
		Type: ocm.ConditionCertificateRotated, Status: metav1.ConditionTrue, Reason: "ClientCertificateUpdated",
		Message: fmt.Sprintf("The certificate of agent %s is valid until %s.",
			current.Agent, current.certificate.Leaf.NotAfter.UTC().Format(time.RFC3339)),
	}
	if h.renewalFails {
		condition.Status, condition.Reason = metav1.ConditionFalse, "ClientCertificateUpdateFailed"
		condition.Message += " The agent cannot renew it; its /readyz and log say why."
	}
	return condition
}
