package auth

import (
	"context"
	"errors"
	"fmt"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// ErrUnknownClientID says that no cluster has a client id.
var ErrUnknownClientID = errors.New(
	"the hub has no cluster with this client id: check the id, or run `spokectl create cluster` there")

// ClusterFor returns the name of the cluster that was created for a client id. The id is not sent.
func ClusterFor(ctx context.Context, hub *kube.Client, id string) (string, error) {
	key, err := ClientKey(id)
	if err != nil {
		return "", err
	}
	clusters, err := kube.ManagedClusters.On(hub).List(ctx, kube.Selector{Labels: v1alpha1.LabelClientKey + "=" + key})
	switch {
	case err != nil:
		return "", err
	case len(clusters) == 0:
		return "", ErrUnknownClientID
	case len(clusters) > 1:
		return "", fmt.Errorf("the clusters %s and %s have the same client id: give each its own",
			clusters[0].Name, clusters[1].Name)
	}
	return clusters[0].Name, nil
}
