package registration

import (
	"crypto/tls"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// annotationPublished lists the fingerprints of the CAs that the hub was last seen to publish.
const annotationPublished = "spokelet.io/published-cas"

// credential is the content of hub-kubeconfig-secret.
type credential struct {
	auth.Identity
	hub             hubAddress
	certPEM, keyPEM []byte
	certificate     tls.Certificate
	bootstrap       string
	published       []string
	// leaving is the value of v1alpha1.AnnotationLeaving.
	leaving string
	// uid and version are those of the Secret that it was read from, so that a
	// change to it undoes nobody else's. A certificate just issued has none.
	uid     types.UID
	version string
}

func newCredential(hub hubAddress, certPEM, keyPEM []byte, bootstrap string) (*credential, error) {
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("certificate and key: %w", err)
	}
	id, ok := auth.ParseUser(certificate.Leaf.Subject.CommonName)
	if !ok {
		return nil, fmt.Errorf("the certificate's name %q is not an agent's", certificate.Leaf.Subject.CommonName)
	}
	return &credential{Identity: id, hub: hub, certPEM: certPEM, keyPEM: keyPEM, certificate: certificate, bootstrap: bootstrap}, nil
}

func parseCredential(secret *corev1.Secret) (*credential, error) {
	hub, err := addressIn(secret)
	if err != nil {
		return nil, err
	}
	c, err := newCredential(hub, secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey], secret.Annotations[v1alpha1.AnnotationBootstrap])
	if err != nil {
		return nil, err
	}
	c.published, c.leaving = strings.Fields(secret.Annotations[annotationPublished]), secret.Annotations[v1alpha1.AnnotationLeaving]
	c.uid, c.version = secret.UID, secret.ResourceVersion
	return c, nil
}

// secret returns the credential in the stock layout.
func (c *credential) secret() (*corev1.Secret, error) {
	kubeconfig, err := clientcmd.Write(c.presence().Kubeconfig(&clientcmdapi.AuthInfo{ClientCertificate: corev1.TLSCertKey, ClientKey: corev1.TLSPrivateKeyKey}))
	if err != nil {
		return nil, fmt.Errorf("write hub kubeconfig: %w", err)
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: ocm.HubSecret, UID: c.uid, ResourceVersion: c.version, Annotations: map[string]string{
			v1alpha1.AnnotationBootstrap: c.bootstrap, annotationPublished: strings.Join(c.published, " "),
		}},
		Data: map[string][]byte{
			ocm.KeyKubeconfig: kubeconfig, ocm.KeyClusterName: []byte(c.Cluster), ocm.KeyAgentName: []byte(c.Agent),
			corev1.TLSCertKey: c.certPEM, corev1.TLSPrivateKeyKey: c.keyPEM,
		},
	}, nil
}

// anonymous returns the hub's settings without the certificate, which is
// supplied per connection so that it can change.
func (c *credential) anonymous() (*rest.Config, error) {
	return clientcmd.NewDefaultClientConfig(c.presence().Kubeconfig(&clientcmdapi.AuthInfo{}), nil).ClientConfig()
}

// dial returns a client with connections of its own, for this very certificate.
func (c *credential) dial() (*kube.Client, error) {
	config, err := c.anonymous()
	if err != nil {
		return nil, err
	}
	config.CertData, config.KeyData = c.certPEM, c.keyPEM
	return kube.New(config, kube.Options{})
}

func (c *credential) presence() Presence {
	return Presence{Identity: c.Identity, Name: c.hub.name, Cluster: &clientcmdapi.Cluster{
		Server: c.hub.Server, CertificateAuthorityData: c.hub.CertificateAuthorityData,
		ProxyURL: c.hub.ProxyURL, TLSServerName: c.hub.TLSServerName,
	}}
}

// at returns the same certificate, for use at another address or with other CAs.
func (c *credential) at(hub hubAddress) *credential {
	moved := *c
	moved.hub = hub
	return &moved
}

// sameLink reports whether other differs at most in its certificate and key.
func (c *credential) sameLink(other *credential) bool {
	return c.Identity == other.Identity && c.hub.sameRoute(other.hub) &&
		string(c.hub.CertificateAuthorityData) == string(other.hub.CertificateAuthorityData)
}
