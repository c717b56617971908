package auth

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// maxCAs keeps a list of their fingerprints within the size limit of a ClusterClaim.
const maxCAs = 32

// CAName is a short name for a CA: the start of its SHA-256 fingerprint.
func CAName(ca *x509.Certificate) string {
	sum := sha256.Sum256(ca.Raw)
	return hex.EncodeToString(sum[:12])
}

// PublishedCAs returns the CAs in a hub's namespace kube-public, and the name
// of their ConfigMap. There are none if that is not a valid bundle.
func PublishedCAs(get func(name string) *corev1.ConfigMap) (cas []*x509.Certificate, source string) {
	for _, name := range []string{v1alpha1.HubCAConfigMap, v1alpha1.RootCAConfigMap} {
		if configMap := get(name); configMap != nil {
			if cas, _ = cert.ParseCertsPEM([]byte(configMap.Data[v1alpha1.KeyCA])); len(cas) > maxCAs {
				cas = nil
			}
			return cas, name
		}
	}
	return nil, ""
}
