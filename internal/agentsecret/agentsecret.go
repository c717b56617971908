// Package agentsecret lets spokectl speak to a hub as a cluster's agent does.
package agentsecret

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// Credential is the content of an agent's hub Secret.
type Credential struct {
	auth.Identity
	Expires time.Time
	// Hub reaches the hub with the agent's certificate.
	Hub *kube.Client
}

// Route returns the cluster entry that a hub or bootstrap Secret leads to.
func Route(secret *corev1.Secret) (*clientcmdapi.Cluster, error) {
	config, err := clientcmd.Load(secret.Data[ocm.KeyKubeconfig])
	if err != nil {
		return nil, errors.New("its kubeconfig cannot be parsed") // the parser may quote a token
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return nil, errors.New("it has no kubeconfig that names a hub")
	}
	return config.Clusters[current.Cluster], nil
}

// Read parses a hub Secret. Of its kubeconfig only the way to the hub is
// used, so the Secret can neither run a program nor name a local file.
func Read(secret *corev1.Secret) (*Credential, error) {
	route, err := Route(secret)
	if err != nil {
		return nil, err
	}
	if route.InsecureSkipTLSVerify || route.CertificateAuthority != "" {
		return nil, errors.New("its kubeconfig skips TLS verification or names a CA file, and must hold the hub's CA instead")
	}
	if err := diagnose.HubURL(route.Server); err != nil {
		return nil, err
	}
	user := &clientcmdapi.AuthInfo{ClientCertificateData: secret.Data[corev1.TLSCertKey], ClientKeyData: secret.Data[corev1.TLSPrivateKeyKey]}
	pair, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
	if err != nil {
		return nil, fmt.Errorf("it has no usable certificate: %w", err)
	}
	id, ok := auth.ParseUser(pair.Leaf.Subject.CommonName)
	if !ok {
		return nil, fmt.Errorf("its certificate's name %q is not an agent's", pair.Leaf.Subject.CommonName)
	}
	config, err := clientcmd.NewDefaultClientConfig(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"hub": route}, AuthInfos: map[string]*clientcmdapi.AuthInfo{"hub": user},
		Contexts: map[string]*clientcmdapi.Context{"hub": {Cluster: "hub", AuthInfo: "hub"}}, CurrentContext: "hub",
	}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	hub, err := kube.New(config, kube.Options{})
	return &Credential{Identity: id, Expires: pair.Leaf.NotAfter, Hub: hub}, err
}
