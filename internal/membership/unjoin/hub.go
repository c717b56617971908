package unjoin

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/registration"
)

// The hub may be gone, so unjoin goes on after these timeouts.
const (
	cloneCheckTimeout = 5 * time.Second
	notifyTimeout     = 10 * time.Second
)

// HubOutcome is what came of telling the hub that the cluster is unjoining.
// With any outcome but Detached, someone may still have to detach the cluster on the hub.
type HubOutcome int

const (
	// NoCredential means that the agent has no certificate with which to tell a hub.
	NoCredential HubOutcome = iota
	// Detached means that the hub has removed the cluster, or has begun to by revoking its rights.
	Detached
	// CertificateRefused means that the hub rejected the agent's certificate before it could be told.
	CertificateRefused
	// NotDetached means that the hub was told, but has not removed the cluster. A stock hub never does.
	NotDetached
	// Unreachable means that the hub could not be told.
	Unreachable
)

// HubResult is a HubOutcome with its details.
type HubResult struct {
	Outcome HubOutcome
	// ClusterName is the cluster's name on the hub. It is empty with NoCredential.
	ClusterName string
	// Err is the cause of Unreachable.
	Err error
}

// reportedAsCloned asks the hub whether two agents use this credential. A hub that does not answer counts as a no.
func reportedAsCloned(ctx context.Context, credential *registration.AgentCredential) bool {
	ctx, cancel := context.WithTimeout(ctx, cloneCheckTimeout)
	defer cancel()
	cluster, err := kube.ManagedClusters.On(credential.Hub).Get(ctx, credential.Cluster)
	return err == nil && managedcluster.IsCloned(cluster)
}

// notifyHub writes to the ManagedCluster's status that the cluster has unjoined, and waits for the hub to detach it.
func notifyHub(ctx context.Context, credential *registration.AgentCredential) HubResult {
	if credential == nil {
		return HubResult{Outcome: NoCredential}
	}
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	name, clusters := credential.Cluster, kube.ManagedClusters.On(credential.Hub)
	var notified bool
	var lastErr error
	// This polls, because the hub responds by revoking the certificate's rights, which no watch would show.
	for backoff := (retry.Backoff{Max: time.Second}); retry.Sleep(ctx, backoff.Next()); {
		cluster, err := clusters.Get(ctx, name)
		if err == nil && !notified {
			markUnjoined(cluster)
			_, err = clusters.Update(ctx, cluster, "status")
			notified = err == nil
		}
		switch refused := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err); {
		case explain.Absent(err), notified && refused:
			return HubResult{Outcome: Detached, ClusterName: name}
		case refused:
			return HubResult{Outcome: CertificateRefused, ClusterName: name}
		case lastErr == nil || ctx.Err() == nil: // an earlier error says more than our own timeout
			lastErr = err
		}
	}
	if notified {
		return HubResult{Outcome: NotDetached, ClusterName: name}
	}
	cause := explain.Hub(credential.Hub.Host(), cmp.Or(lastErr, ctx.Err()))
	return HubResult{Outcome: Unreachable, ClusterName: name, Err: cause}
}

func markUnjoined(cluster *clusterv1.ManagedCluster) {
	for _, condition := range []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionFalse},
		{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionUnknown},
	} {
		condition.Reason, condition.Message = v1alpha1.ReasonClusterLeft, "The cluster has left the hub."
		meta.SetStatusCondition(&cluster.Status.Conditions, condition)
	}
}
