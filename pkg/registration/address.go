package registration

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// hubAddress is a hub's URL and the CAs that verify it, as in the cluster entry of a kubeconfig.
type hubAddress struct {
	name string
	*clientcmdapi.Cluster
}

// addressOf returns the current context's cluster, if it is safe to send a credential to.
func addressOf(config *clientcmdapi.Config) (hubAddress, error) {
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return hubAddress{}, errors.New("its current-context names no cluster: set it to one that leads to the hub")
	}
	address := hubAddress{name: current.Cluster, Cluster: config.Clusters[current.Cluster]}
	if address.InsecureSkipTLSVerify {
		return hubAddress{}, errors.New("it sets insecure-skip-tls-verify, so anyone could pose as the hub: " +
			"give the hub's CA instead")
	}
	return address, explain.HubURL(address.Server)
}

// addressIn returns the hub's address from the kubeconfig in a Secret.
func addressIn(secret *corev1.Secret) (hubAddress, error) {
	config, err := clientcmd.Load(secret.Data[ocm.KeyKubeconfig])
	if err != nil {
		return hubAddress{}, errors.New("its kubeconfig cannot be parsed") // the parser may quote a token
	}
	address, err := addressOf(config)
	if err != nil {
		return hubAddress{}, fmt.Errorf("kubeconfig: %w", err)
	}
	return address, nil
}

func (h hubAddress) sameRoute(other hubAddress) bool {
	return h.Server == other.Server && h.ProxyURL == other.ProxyURL && h.TLSServerName == other.TLSServerName
}

// trusting returns the same address, verified by another bundle of CAs.
func (h hubAddress) trusting(bundle []byte) hubAddress {
	h.Cluster = h.DeepCopy()
	h.CertificateAuthorityData = bundle
	return h
}
