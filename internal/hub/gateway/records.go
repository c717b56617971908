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

// record keeps a cluster's ClusterTunnel true of this replica. The replica
// that claimed it last holds the tunnel, so no clocks are compared.
func (g *gateway) record(ctx context.Context, name string) (time.Duration, error) {
	var held *heldTunnel
	if l := g.review(name); l != nil {
		held = l.tunnel.Load()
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
		// The agent has moved to another replica. If it has not, it now reconnects.
		return 0, held.session.Close()
	}
	claim := v1alpha1.ClusterTunnel{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: ownedBy(cluster)}}
	if stored != nil {
		claim.ObjectMeta = stored.ObjectMeta
	}
	claim.Spec = v1alpha1.ClusterTunnelSpec{Replica: g.replica, ConnectedAt: held.since}
	err := g.writeRecord(ctx, claim)
	held.recorded = err == nil
	return 0, err
}

func (g *gateway) recordLoss(ctx context.Context, stored *v1alpha1.ClusterTunnel) error {
	lost := *stored
	lost.Spec.DisconnectedAt = new(metav1.Now())
	return g.writeRecord(ctx, lost)
}

func (g *gateway) writeRecord(ctx context.Context, record v1alpha1.ClusterTunnel) (err error) {
	var written *v1alpha1.ClusterTunnel
	if api := kube.ClusterTunnels.On(g.client); record.ResourceVersion == "" {
		written, err = api.Create(ctx, &record)
	} else {
		written, err = api.Update(ctx, &record)
	}
	if err != nil {
		return fmt.Errorf("write ClusterTunnel: %w", err)
	}
	g.records.Store(written)
	return nil
}

// peerFailed notes the loss of a tunnel whose replica is gone, and so cannot.
// A replica that is alive after all puts the record right.
func (g *gateway) peerFailed(ctx context.Context, w http.ResponseWriter, record *v1alpha1.ClusterTunnel, cause error) {
	if !errors.Is(cause, errDial) || ctx.Err() != nil {
		auth.Refuse(w, http.StatusBadGateway, "the replica that holds the tunnel of cluster %s did not answer: %v", record.Name, cause)
		return
	}
	if err := g.recordLoss(ctx, record); err != nil {
		g.log.Debug("the loss of a replica was not recorded", zap.Error(err))
	}
	g.offline(w, record.Name)
}
