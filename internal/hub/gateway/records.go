package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// record updates a cluster's ClusterTunnel when this replica has gained or lost the tunnel. The replica that wrote
// the object last counts as holding the tunnel, so replicas never compare their clocks.
func (g *gateway) record(ctx context.Context, name string) (time.Duration, error) {
	var held *heldTunnel
	if agent := g.currentAgent(name); agent != nil {
		held = agent.tunnel.Load()
	}
	cluster, stored := g.clusters.Get("", name), g.records.Get("", name)
	connected := stored != nil && stored.Spec.DisconnectedAt == nil
	ours := connected && stored.Spec.Replica == g.replica
	switch {
	case held == nil && ours:
		return 0, g.recordLoss(ctx, stored)
	case held == nil, cluster == nil, held.recorded && ours:
		return 0, nil
	case held.recorded && connected:
		// Another replica has recorded a tunnel since, so close ours. If the agent was still using it, it reconnects.
		return 0, held.session.Close()
	}
	next := &v1alpha1.ClusterTunnel{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: ownedBy(cluster)}}
	if stored != nil {
		next.ObjectMeta = stored.ObjectMeta
	}
	next.Spec = v1alpha1.ClusterTunnelSpec{Replica: g.replica, ConnectedAt: held.since}
	err := g.writeRecord(ctx, next)
	held.recorded = err == nil
	return 0, err
}

func (g *gateway) recordLoss(ctx context.Context, stored *v1alpha1.ClusterTunnel) error {
	lost := stored.DeepCopy()
	lost.Spec.DisconnectedAt = new(metav1.Now())
	return g.writeRecord(ctx, lost)
}

func (g *gateway) writeRecord(ctx context.Context, record *v1alpha1.ClusterTunnel) (err error) {
	var written *v1alpha1.ClusterTunnel
	if api := kube.ClusterTunnels.On(g.client); record.ResourceVersion == "" {
		written, err = api.Create(ctx, record)
	} else {
		written, err = api.Update(ctx, record)
	}
	if err != nil {
		return fmt.Errorf("write ClusterTunnel: %w", err)
	}
	g.records.Store(written)
	return nil
}

// peerFailed answers a request that could not be forwarded to another replica. If that replica cannot be dialled, it
// is probably gone, so this one records the loss of its tunnel. If it is alive after all, it corrects the record.
func (g *gateway) peerFailed(ctx context.Context, w http.ResponseWriter, record *v1alpha1.ClusterTunnel, cause error) {
	if !errors.Is(cause, errDial) || ctx.Err() != nil {
		auth.Refuse(w, http.StatusBadGateway,
			"the replica that holds the tunnel of cluster %s did not answer: %v", record.Name, cause)
		return
	}
	if err := g.recordLoss(ctx, record); err != nil {
		g.log.Debug("the loss of a replica was not recorded", zap.Error(err))
	}
	g.offline(w, record.Name)
}
