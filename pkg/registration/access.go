package registration

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/readiness"
)

// problemOf classifies the hub's answer to a read of the agent's own cluster.
func problemOf(cluster *clusterv1.ManagedCluster, err error) accessProblem {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil && cluster != nil:
		return noProblem
	case apierrors.IsUnauthorized(err):
		return unauthenticated
	case err == nil, apierrors.IsForbidden(err):
		return forbidden
	case unverified:
		return hubUntrusted
	}
	return unreachable
}

func (h *hubConnection) setProblem(t accessProblem) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t != h.problem {
		h.problem, h.problemSince = t, time.Now()
	}
	if t != unreachable && t != hubUntrusted {
		h.unreachableSince = time.Time{}
	} else if h.unreachableSince.IsZero() {
		h.unreachableSince = time.Now()
	}
}

// lastingProblem returns the connection's problem once it has lasted long enough to act on. h may be nil.
func (h *hubConnection) lastingProblem(failoverAfter time.Duration) accessProblem {
	if h == nil {
		return noProblem
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.unreachableSince.IsZero() && time.Since(h.unreachableSince) >= failoverAfter:
		return unreachable
	case h.problem == unreachable, time.Since(h.problemSince) < rejectionDelay:
		return noProblem
	}
	return h.problem
}

func (h *hubConnection) authorized() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.isAuthorized
}

// stillAuthorized asks the hub whether this identity still has the cluster's rights. The watch cannot
// tell, because an open watch keeps running after the right to it is withdrawn.
func (h *hubConnection) stillAuthorized(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	cluster, err := kube.ManagedClusters.On(h.client).Get(ctx, h.name)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		h.client.Reconnect()
		return false, nil
	}
	return err == nil && cluster.DeletionTimestamp == nil, explain.Hub(h.client.Host(), err)
}

// acceptedCluster returns the ManagedCluster if the hub accepts it, or else an error that says why not.
func (h *hubConnection) acceptedCluster(ctx context.Context) (*clusterv1.ManagedCluster, error) {
	err := h.cluster.Wait(ctx)
	cluster := h.cluster.Get("", h.name)
	now := problemOf(cluster, err)
	h.setProblem(now)

	h.mu.Lock()
	notify := !h.isAuthorized || now != noProblem
	h.isAuthorized = now == noProblem
	h.mu.Unlock()
	if notify {
		h.lastHeartbeat = time.Time{} // send a heartbeat at once
		h.changed()
	}

	if err == nil {
		h.noteAcceptance(cluster)
	}
	switch refused := now == forbidden || now == unauthenticated; {
	case refused && h.lastingProblem(0) == noProblem:
		return nil, errInProgress
	case refused:
		return nil, fmt.Errorf("the hub does not admit %s: the cluster is not accepted yet, or was deleted or replaced, "+
			"or the hub's controller is down; to join anew, run `spokectl join` with a new token",
			h.credential.Load().User())
	case err != nil:
		return nil, err
	case h.wasAccepted:
		return cluster, nil
	case cluster.Spec.HubAcceptsClient:
		return nil, readiness.Waiting("the cluster is accepted, and waits for the hub's controller to grant its rights")
	}
	return nil, readiness.Waiting(fmt.Sprintf(
		"the hub does not accept this cluster: run `spokectl accept --clusters %s` there", h.name))
}

// noteAcceptance reacts to the condition HubAccepted, which the hub changes after it has changed the rights.
func (h *hubConnection) noteAcceptance(cluster *clusterv1.ManagedCluster) {
	accepted := cluster != nil &&
		meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted)
	if accepted == h.wasAccepted {
		return
	}
	h.wasAccepted = accepted
	if !accepted {
		// An open watch keeps running after the right to it is withdrawn, so the agent closes its connections. It
		// does so twice, because the hub's authorizer may lag and allow the first new watch.
		h.client.Reconnect()
		h.secondReconnect = time.AfterFunc(rejectionDelay, h.client.Reconnect)
		return
	}
	if h.secondReconnect != nil {
		h.secondReconnect.Stop()
	}
	h.lastHeartbeat = time.Time{}
	for _, signal := range h.accepted {
		signal.Notify()
	}
}
