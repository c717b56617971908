package registration

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	firstReissue = 4 * time.Second
	lastReissue  = 2 * time.Hour
)

// authorities is a bundle of CAs. An empty one stands for the system's roots.
type authorities []*x509.Certificate

func (c *credential) trusted() authorities {
	cas, _ := cert.ParseCertsPEM(c.hub.CertificateAuthorityData)
	return cas
}

func (as authorities) has(ca *x509.Certificate) bool { return slices.ContainsFunc(as, ca.Equal) }

func (as authorities) where(keep func(*x509.Certificate) bool) authorities {
	return slices.DeleteFunc(slices.Clone(as), func(ca *x509.Certificate) bool { return !keep(ca) })
}

func (as authorities) and(more authorities) authorities {
	return slices.Concat(as, more.where(func(ca *x509.Certificate) bool { return !as.has(ca) }))
}

func (as authorities) names() (names []string) {
	for _, ca := range as {
		names = append(names, auth.CAName(ca))
	}
	return names
}

// onlyCAs keeps the other ConfigMaps of kube-public out of the agent's memory.
func onlyCAs(configMap *corev1.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: configMap.Namespace, Name: configMap.Name, ResourceVersion: configMap.ResourceVersion,
		},
		Data: map[string]string{v1alpha1.KeyCA: configMap.Data[v1alpha1.KeyCA]},
	}
}

// nextTrust returns the CA bundles to try, best first, or none if the published CAs do not apply to this
// address. Each bundle includes the new CAs. The first also omits those that the hub has stopped publishing.
// A CA that the hub never published came from the user, and is always kept.
func nextTrust(trusted, published authorities, source string, publishedBefore []string) []authorities {
	// Behind a load balancer, the cluster's own CA has nothing to do with the address.
	if len(published) == 0 || source == v1alpha1.RootCAConfigMap && !slices.ContainsFunc(published, trusted.has) {
		return nil
	}
	all := trusted.and(published)
	kept := all.where(func(ca *x509.Certificate) bool {
		return published.has(ca) || !slices.Contains(publishedBefore, auth.CAName(ca))
	})
	if len(kept) == len(all) {
		return []authorities{all}
	}
	return []authorities{kept, all}
}

// followCAs starts to trust the CAs that the hub publishes, and reports whether it stored a
// change. It stores a bundle only after it has verified the hub with that bundle.
func (a *Agent) followCAs(ctx context.Context, current *credential) (changed bool, err error) {
	if !a.conn.authorized() {
		a.reissues = 0 // the hub may come back with another signer
		return false, nil
	}
	trusted := current.trusted()
	publicConfigMap := func(name string) *corev1.ConfigMap { return a.conn.public.Get(metav1.NamespacePublic, name) }
	published, source := auth.PublishedCAs(publicConfigMap)
	for _, bundle := range nextTrust(trusted, published, source, current.published) {
		next := current.at(current.hub)
		next.published = bundle.where(func(ca *x509.Certificate) bool {
			return authorities(published).has(ca) || slices.Contains(current.published, auth.CAName(ca))
		}).names()
		if slices.Equal(bundle.names(), trusted.names()) {
			if slices.Equal(next.published, current.published) {
				return false, nil
			}
		} else {
			encoded, err := cert.EncodeCertificates(bundle...)
			if err != nil {
				return false, err
			}
			if next.hub = next.hub.trusting(encoded); tryCredential(ctx, next) != noProblem {
				continue
			}
			a.log.Info("trusting the CAs that the hub publishes", zap.Strings("cas", bundle.names()))
		}
		a.reissues = 0
		defer a.wake()
		return true, a.store(ctx, next)
	}
	return false, nil
}

// withGivenCAs adds the CAs of a new bootstrap kubeconfig, which may include the hub's next CA.
// If they do not verify the hub, they are out of date and none is added.
func withGivenCAs(ctx context.Context, current *credential, bootstrap *bootstrapConfig) (*credential, error) {
	given, trusted := current.at(bootstrap.from(current)[0].hub), current.trusted()
	all := trusted.and(given.trusted())
	if len(all) == len(trusted) || tryCredential(ctx, given) != noProblem {
		return current, nil
	}
	encoded, err := cert.EncodeCertificates(all...)
	return current.at(current.hub.trusting(encoded)), err
}

// issuer returns the published CAs, and the one of them that signed the certificate, if any.
func (c *credential) issuer() (published authorities, issuer *x509.Certificate) {
	published = c.trusted().where(func(ca *x509.Certificate) bool { return slices.Contains(c.published, auth.CAName(ca)) })
	for _, ca := range published {
		// A CA that was renewed with the same key has signed it too.
		if c.certificate.Leaf.CheckSignatureFrom(ca) == nil && (issuer == nil || ca.NotBefore.After(issuer.NotBefore)) {
			issuer = ca
		}
	}
	return published, issuer
}

// reissueAfter returns how long to keep a certificate when the hub publishes a newer CA than its issuer, or
// else zero. The agent cannot see when the hub starts to sign with the new CA, so it renews at growing
// intervals. The serial number adds jitter, to spread out a fleet's renewals.
func reissueAfter(c *credential, reissues int) time.Duration {
	if len(c.published) < 2 {
		return 0
	}
	published, issuer := c.issuer()
	isNewer := func(ca *x509.Certificate) bool { return ca.NotBefore.After(issuer.NotBefore) }
	if issuer == nil || !slices.ContainsFunc(published, isNewer) {
		return 0
	}
	wait := min(firstReissue<<(2*min(reissues, 8)), lastReissue)
	return wait + wait*time.Duration(c.certificate.Leaf.SerialNumber.Uint64()%100)/100
}

// withCAClaims adds the claims that show the hub how far this agent has come in a CA rollover.
func withCAClaims(claims []clusterv1.ManagedClusterClaim, c *credential) []clusterv1.ManagedClusterClaim {
	claims = slices.DeleteFunc(claims, func(claim clusterv1.ManagedClusterClaim) bool {
		return claim.Name == v1alpha1.ClaimTrustedCAs || claim.Name == v1alpha1.ClaimIssuer
	})
	if len(c.published) < 2 {
		return claims
	}
	names := strings.Join(c.published, " ")
	claims = append(claims, clusterv1.ManagedClusterClaim{Name: v1alpha1.ClaimTrustedCAs, Value: names})
	if _, issuer := c.issuer(); issuer != nil {
		claims = append(claims, clusterv1.ManagedClusterClaim{Name: v1alpha1.ClaimIssuer, Value: auth.CAName(issuer)})
	}
	return claims
}
