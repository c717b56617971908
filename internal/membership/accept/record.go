package accept

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// recordTimeout is how long spokelet-hub has to record a new holder, before accept does it instead.
const recordTimeout = 5 * time.Second

var errNoHubUID = errors.New("that takes the right to get the namespace kube-system")

// recordHolder makes sure that the cluster's ClusterIdentity names the holder. That is normally the hub's task.
// But Kubernetes deletes a signed CSR after an hour, so a hub that is down for longer would never learn of it.
func (s *Session) recordHolder(ctx context.Context, result *Result) error {
	if s.stockHub {
		return nil
	}
	var name auth.Name
	recorded := func() error {
		name, _ = s.stored(result.Cluster)
		holder := auth.Holder(name).Record.User
		if holder == "" || name.Identity != nil && name.Identity.Spec.User == holder {
			return nil
		}
		return await.NotYet{Step: "the hub has not recorded the agent"}
	}
	waiting, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if s.watcher.Until(waiting, nil, recorded) == nil || recorded() == nil {
		return nil
	}

	switch err := s.writeRecord(ctx, result.Cluster, name); {
	case err == nil:
		result.Warnings = append(result.Warnings,
			"spokelet-hub has not answered, so the agent was recorded for it; rights change once it runs")
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		// The hub is running after all.
	case apierrors.IsForbidden(err), errors.Is(err, errNoHubUID):
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("spokelet-hub has not recorded the agent, and you may not (%v): %s", err, explain.CheckHub))
	default:
		return fmt.Errorf("record the agent in its ClusterIdentity: %w", err)
	}
	return nil
}

func (s *Session) writeRecord(ctx context.Context, cluster string, name auth.Name) (err error) {
	if name.HubUID == "" {
		return errNoHubUID
	}
	// Retiring a user cannot be undone, so use the cluster as the API server has it now, and not the cache.
	if name.Cluster, err = GetCluster(ctx, s.hub, cluster); err != nil {
		return err
	}
	identity := v1alpha1.ClusterIdentity{ObjectMeta: metav1.ObjectMeta{Name: cluster}}
	if name.Identity != nil {
		identity = *name.Identity
	}
	identity.Spec = auth.Holder(name).Record
	if api := kube.ClusterIdentities.On(s.hub); name.Identity == nil {
		_, err = api.Create(ctx, &identity)
	} else {
		_, err = api.Update(ctx, &identity)
	}
	return err
}
