package clusterimport

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// presence describes the agent that a cluster already has, if any.
type presence struct {
	// stock is true if the cluster has a Klusterlet.
	stock bool
	// These come from the agent's three Secrets, and are nil where the Secret does not exist: offered from the
	// bootstrap Secret, pending from the one that has the key of an open CSR, and issued from the hub Secret.
	offered, pending, issued *trace
}

// trace is the identity and the hub that one of an agent's Secrets names. Any part may be empty.
type trace struct {
	auth.Identity
	hub Address
}

func inspect(ctx context.Context, cluster *kube.Client) (found presence, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	stock, err := kube.Klusterlets.On(cluster).List(ctx, kube.Selector{})
	if err != nil && !apierrors.IsNotFound(err) {
		return found, &ClusterError{Action: "look for a stock OCM agent on the cluster", Err: err}
	}
	found.stock = len(stock) > 0
	// The Secrets are read in the order in which an agent gets them, so that one which is joining now is not missed.
	traces := []**trace{&found.offered, &found.pending, &found.issued}
	for i, name := range []string{ocm.BootstrapSecret, v1alpha1.PendingSecret, ocm.HubSecret} {
		secret, err := kube.Secrets.On(cluster).In(ocm.AgentNamespace).Get(ctx, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return found, &ClusterError{Action: "look for an agent on the cluster", Err: err}
		}
		if secret != nil {
			*traces[i] = traceOf(secret)
		}
	}
	return found, nil
}

func traceOf(secret *corev1.Secret) *trace {
	t := &trace{Identity: auth.Identity{
		Cluster: string(secret.Data[ocm.KeyClusterName]), Agent: string(secret.Data[ocm.KeyAgentName]),
	}}
	if t.Cluster == "" {
		t.Cluster = secret.Annotations[AnnotationClusterName]
	}
	// The name is untrusted, and goes into messages and into a request to the hub.
	if auth.ValidateClusterName(t.Cluster) != nil {
		t.Cluster = ""
	}
	if config, err := parse(secret.Data[ocm.KeyKubeconfig]); err == nil {
		current := config.Contexts[config.CurrentContext]
		if current != nil && config.Clusters[current.Cluster] != nil {
			hub := config.Clusters[current.Cluster]
			t.hub = Address{Server: hub.Server, CA: hub.CertificateAuthorityData}
		}
	}
	return t
}
