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
func (d desiredCredential) owns(secret *corev1.Secret, cluster string) bool {
	if owner, ok := secret.Annotations[annotationAddOn]; ok {
		return owner == d.addOn
	}
	if _, ofAgent := secret.Data[ocm.KeyAgentName]; ofAgent {
		return false
	}
	chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err == nil && len(chain[0].DNSNames) > 0 {
		return slices.Contains(chain[0].DNSNames, d.dnsName())
	}
	// A token, or the certificate of a signer that drops DNS names.
	if string(secret.Data[ocm.KeyClusterName]) != cluster {
		return false
	}
	return err == nil || claimsOf(secret).Subject == d.accountUser(cluster)
}

// hasSubject reports whether the stored credential is for the desired subject.
func (d desiredCredential) hasSubject(secret *corev1.Secret) bool {
	if d.driver == driverToken {
		return claimsOf(secret).Subject == d.User
	}
	chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return false
	}
	name := chain[0].Subject
	return name.CommonName == d.User && sets.New(name.Organization...).Equal(sets.New(d.Groups...)) &&
		sets.New(name.OrganizationalUnit...).Equal(sets.New(d.Units...))
}

// digest changes when a credential may have stopped working, or is no longer the
// one asked for. The certificate itself cannot tell: a signer may alter the subject.
func (d desiredCredential) digest(hub registration.HubInfo) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", []string{
		hub.Identity.User(), hub.Cluster.Server, string(hub.Cluster.CertificateAuthorityData), d.driver, d.signer, d.User,
	}, sets.List(sets.New(d.Groups...)), sets.List(sets.New(d.Units...))))
	return fmt.Sprintf("%x", sum[:16])
}

// key returns the key under which the Secret holds the credential.
func (d desiredCredential) key() string {
	if d.driver == driverToken {
		return keyToken
	}
	return corev1.TLSCertKey
}

// kubeconfig returns a kubeconfig that refers to the other files of the mounted Secret, or nil for a custom signer.
func (d desiredCredential) kubeconfig(hub registration.HubInfo) ([]byte, error) {
	user := &clientcmdapi.AuthInfo{ClientCertificate: corev1.TLSCertKey, ClientKey: corev1.TLSPrivateKeyKey}
	switch d.driver {
	case "":
		return nil, nil
	case driverToken:
		user = &clientcmdapi.AuthInfo{TokenFile: keyToken}
	}
	return clientcmd.Write(hub.Kubeconfig(user))
}
