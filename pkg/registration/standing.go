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

// troubleOf classifies the hub's answer to a read of the agent's own cluster.
func troubleOf(cluster *clusterv1.ManagedCluster, err error) trouble {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil && cluster != nil:
		return untroubled
	case apierrors.IsUnauthorized(err):
		return unknown
	case err == nil, apierrors.IsForbidden(err):
		return forbidden
	case unverified:
		return untrusted
	}
	return lost
}

func (l *link) setTrouble(t trouble) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t != l.problem {
		l.problem, l.problemSince = t, time.Now()
	}
	if t != lost && t != untrusted {
		l.awaySince = time.Time{}
	} else if l.awaySince.IsZero() {
		l.awaySince = time.Now()
	}
}

// trouble returns the link's trouble once it has lasted. l may be nil.
func (l *link) trouble(failoverAfter time.Duration) trouble {
	if l == nil {
		return untroubled
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.awaySince.IsZero() && time.Since(l.awaySince) >= failoverAfter:
		return lost
	case l.problem == lost, time.Since(l.problemSince) < rejectionDelay:
		return untroubled
	}
	return l.problem
}

func (l *link) admitted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known
}

// stands asks the hub whether this identity is still its cluster's. The watch
// cannot tell, because it outlives the right to it.
func (l *link) stands(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	cluster, err := kube.ManagedClusters.On(l.client).Get(ctx, l.name)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		l.client.Reconnect()
		return false, nil
	}
	return err == nil && cluster.DeletionTimestamp == nil, explain.Hub(l.client.Host(), err)
}

// standing returns the cluster if the hub accepts it, or else why not.
func (l *link) standing(ctx context.Context) (*clusterv1.ManagedCluster, error) {
	err := l.cluster.Wait(ctx)
	cluster := l.cluster.Get("", l.name)
	now := troubleOf(cluster, err)
	l.setTrouble(now)

	l.mu.Lock()
	notify := !l.known || now != untroubled
	l.known = now == untroubled
	l.mu.Unlock()
	if notify {
		l.lastBeat = time.Time{} // the hub may be waiting to hear
		l.changed()
	}

	if err == nil {
		l.noteAcceptance(cluster)
	}
	switch refused := now == forbidden || now == unknown; {
	case refused && l.trouble(0) == untroubled:
		return nil, errPatient
	case refused:
		return nil, fmt.Errorf("the hub does not admit %s: the cluster is not accepted yet, or was deleted or replaced, or the hub's controller is down; to join anew, run `spokectl join` with a new token", l.credential.Load().User())
	case err != nil:
		return nil, err
	case l.wasAccepted:
		return cluster, nil
	case cluster.Spec.HubAcceptsClient:
		return nil, readiness.Waiting("the cluster is accepted, and waits for the hub's controller to grant its rights")
	}
	return nil, readiness.Waiting(fmt.Sprintf("the hub does not accept this cluster: run `spokectl accept --clusters %s` there", l.name))
}

// noteAcceptance goes by the hub's condition, which follows the change of rights.
func (l *link) noteAcceptance(cluster *clusterv1.ManagedCluster) {
	accepted := cluster != nil && meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted)
	if accepted == l.wasAccepted {
		return
	}
	l.wasAccepted = accepted
	if !accepted {
		// An open watch outlives the right to it. Twice, because the hub's
		// authorizer may lag, and let the first new watch through.
		l.client.Reconnect()
		l.cutAgain = time.AfterFunc(rejectionDelay, l.client.Reconnect)
		return
	}
	if l.cutAgain != nil {
		l.cutAgain.Stop()
	}
	l.lastBeat = time.Time{}
	for _, signal := range l.accepted {
		signal.Notify()
	}
}
