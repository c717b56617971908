package registration

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// ensureManagedCluster creates the ManagedCluster if the hub lacks it, so that there is something to accept.
func (a *Agent) ensureManagedCluster(ctx context.Context, hub *kube.Client) (*clusterv1.ManagedCluster, error) {
	clusters, name := kube.ManagedClusters.On(hub), a.opts.ClusterName
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, address := range a.clusterURLs(ctx) {
		cluster.Spec.ManagedClusterClientConfigs = append(cluster.Spec.ManagedClusterClientConfigs,
			clusterv1.ClientConfig{URL: address})
	}
	cluster, err := clusters.Create(ctx, cluster)
	if apierrors.IsAlreadyExists(err) {
		cluster, err = clusters.Get(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("create ManagedCluster %s: %w", name, err)
	}
	if cluster.DeletionTimestamp != nil {
		return nil, fmt.Errorf("ManagedCluster %s is still being deleted: "+
			"the join goes on once the hub has removed its finalizers %q", name, cluster.Finalizers)
	}
	return cluster, nil
}

// clusterURLs returns the addresses to show on the hub. Nothing depends on them, so finding none is no error.
func (a *Agent) clusterURLs(ctx context.Context) []string {
	if len(a.opts.ClusterURLs) > 0 {
		return a.opts.ClusterURLs
	}
	address := a.local.Host()
	// The Service address by which a pod reaches the API server is useless outside the cluster.
	if address == "https://"+net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")) {
		address = a.publishedURL(ctx)
	}
	if !isClusterURL(address) {
		return nil
	}
	return []string{address}
}

// publishedURL returns the address that installers such as kubeadm publish in kube-public, or "".
func (a *Agent) publishedURL(ctx context.Context) string {
	info, err := kube.ConfigMaps.On(a.local).In(metav1.NamespacePublic).Get(ctx, "cluster-info")
	if err != nil {
		return ""
	}
	if config, err := clientcmd.Load([]byte(info.Data[ocm.KeyKubeconfig])); err == nil && len(config.Clusters) == 1 {
		for _, cluster := range config.Clusters {
			return cluster.Server
		}
	}
	return ""
}

// isClusterURL reports whether a stock hub would allow the address, and the address has no password in it.
func isClusterURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil
}
