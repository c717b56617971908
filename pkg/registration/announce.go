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

// announce sees to it that the hub has a ManagedCluster to accept, and returns that.
func (a *Agent) announce(ctx context.Context, hub *kube.Client) (*clusterv1.ManagedCluster, error) {
	clusters, name := kube.ManagedClusters.On(hub), a.opts.ClusterName
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, address := range a.clusterURLs(ctx) {
		cluster.Spec.ManagedClusterClientConfigs = append(cluster.Spec.ManagedClusterClientConfigs, clusterv1.ClientConfig{URL: address})
	}
	cluster, err := clusters.Create(ctx, cluster)
	if apierrors.IsAlreadyExists(err) {
		cluster, err = clusters.Get(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("create ManagedCluster %s: %w", name, err)
	}
	if cluster.DeletionTimestamp != nil {
		return nil, fmt.Errorf("ManagedCluster %s is still being deleted: the join goes on once the hub has removed its finalizers %q", name, cluster.Finalizers)
	}
	return cluster, nil
}

// clusterURLs is only for show, so a cluster that cannot tell its address has none.
func (a *Agent) clusterURLs(ctx context.Context) []string {
	if len(a.opts.ClusterURLs) > 0 {
		return a.opts.ClusterURLs
	}
	address := a.local.Host()
	// A pod's own way to the API server means nothing elsewhere.
	if address == "https://"+net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")) {
		address = a.publishedURL(ctx)
	}
	if !isClusterURL(address) {
		return nil
	}
	return []string{address}
}

// publishedURL returns the address that kubeadm and its like leave in kube-public, or "".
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

// isClusterURL is what a stock hub admits, less any address with a password in it.
func isClusterURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil
}
