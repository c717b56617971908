package addon

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/registration"
)

const (
	// annotationAddOn names the add-on whose Secret this is.
	annotationAddOn = "spokelet.io/addon"
	// annotationIssuedFor is the digest of what the credential was requested for.
	annotationIssuedFor = "spokelet.io/issued-for"

	keyToken = "token"
)

// owns reports whether this agent or the stock one wrote the Secret for the
// add-on. The hub chooses the Secret's name, so that proves nothing.
func (w wish) owns(secret *corev1.Secret, cluster string) bool {
	if owner, ok := secret.Annotations[annotationAddOn]; ok {
		return owner == w.addOn
	}
	if _, ofAgent := secret.Data[ocm.KeyAgentName]; ofAgent {
		return false
	}
	chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err == nil && len(chain[0].DNSNames) > 0 {
		return slices.Contains(chain[0].DNSNames, w.dnsName())
	}
	// A token, or the certificate of a signer that drops DNS names.
	if string(secret.Data[ocm.KeyClusterName]) != cluster {
		return false
	}
	return err == nil || claimsOf(secret).Subject == w.accountUser(cluster)
}

// hasSubject reports whether the stored credential is for the wished subject.
func (w wish) hasSubject(secret *corev1.Secret) bool {
	if w.driver == driverToken {
		return claimsOf(secret).Subject == w.User
	}
	chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return false
	}
	name := chain[0].Subject
	return name.CommonName == w.User && sets.New(name.Organization...).Equal(sets.New(w.Groups...)) &&
		sets.New(name.OrganizationalUnit...).Equal(sets.New(w.Units...))
}

// digest changes when a credential may have stopped working, or is no longer the
// one asked for. The certificate itself cannot tell: a signer may alter the subject.
func (w wish) digest(hub registration.Presence) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", []string{
		hub.Identity.User(), hub.Cluster.Server, string(hub.Cluster.CertificateAuthorityData), w.driver, w.signer, w.User,
	}, sets.List(sets.New(w.Groups...)), sets.List(sets.New(w.Units...))))
	return fmt.Sprintf("%x", sum[:16])
}

// key is where the Secret has the credential.
func (w wish) key() string {
	if w.driver == driverToken {
		return keyToken
	}
	return corev1.TLSCertKey
}

// kubeconfig names the files beside it in the mounted Secret. A custom signer has none.
func (w wish) kubeconfig(hub registration.Presence) ([]byte, error) {
	user := &clientcmdapi.AuthInfo{ClientCertificate: corev1.TLSCertKey, ClientKey: corev1.TLSPrivateKeyKey}
	switch w.driver {
	case "":
		return nil, nil
	case driverToken:
		user = &clientcmdapi.AuthInfo{TokenFile: keyToken}
	}
	return clientcmd.Write(hub.Kubeconfig(user))
}
