package gateway

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

const (
	keyCACert = "ca.crt"
	keyCAKey  = "ca.key"

	caLife   = 10 * 365 * 24 * time.Hour
	leafLife = 365 * 24 * time.Hour
	// backdate makes a new certificate valid for clients whose clocks are behind.
	backdate = time.Hour

	// serverName is the name that the aggregator expects in the certificate, even if the Service points outside the
	// cluster.
	serverName = proxyapi.Gateway + "." + ocm.HubNamespace + ".svc"
)

// keys holds the gateway's CA, and the certificate that all replicas use both as servers and as clients.
type keys struct {
	ca, leaf tls.Certificate
	// data holds the same keys and certificates as the Secret stores them.
	data map[string][]byte
}

// renewedKeys parses a Secret's data, and replaces each certificate that is missing, invalid or past two thirds of
// its lifetime. A renewed CA keeps its key and subject, so that a client that still has the earlier CA certificate
// trusts what the new one signs.
func renewedKeys(data map[string][]byte, now time.Time) (k *keys, err error) {
	k = &keys{data: map[string][]byte{}}
	maps.Copy(k.data, data)

	k.ca, err = tls.X509KeyPair(data[keyCACert], data[keyCAKey])
	if usable := err == nil && k.ca.Leaf.IsCA; !usable || dueForRenewal(k.ca.Leaf, now) {
		template := &x509.Certificate{
			Subject:   pkix.Name{CommonName: proxyapi.Gateway + "-ca"},
			NotBefore: now.Add(-backdate), NotAfter: now.Add(caLife),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		var key crypto.Signer
		if usable {
			key = k.ca.PrivateKey.(crypto.Signer)
			template.RawSubject, template.SubjectKeyId = k.ca.Leaf.RawSubject, k.ca.Leaf.SubjectKeyId
		}
		if k.ca, err = k.issue(template, key, keyCACert, keyCAKey); err != nil {
			return nil, fmt.Errorf("make the gateway's CA: %w", err)
		}
	}

	k.leaf, err = tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil || dueForRenewal(k.leaf.Leaf, now) || k.leaf.Leaf.CheckSignatureFrom(k.ca.Leaf) != nil {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: proxyapi.Gateway}, DNSNames: []string{serverName},
			NotBefore: now.Add(-backdate), NotAfter: now.Add(leafLife),
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		}
		if k.leaf, err = k.issue(template, nil, corev1.TLSCertKey, corev1.TLSPrivateKeyKey); err != nil {
			return nil, fmt.Errorf("make the gateway's certificate: %w", err)
		}
	}
	return k, nil
}

func dueForRenewal(certificate *x509.Certificate, now time.Time) bool {
	return certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}

// issue signs a certificate for key, or for a new key if that is nil, and stores both in k.data under the given
// names.
func (k *keys) issue(
	template *x509.Certificate, key crypto.Signer, certName, keyName string,
) (pair tls.Certificate, err error) {
	if key == nil {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return pair, err
		}
		if k.data[keyName], err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
			return pair, err
		}
	}
	issuer := k.ca
	if template.IsCA {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return pair, err
	}
	if k.data[certName], err = cert.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return pair, err
	}
	return tls.X509KeyPair(k.data[certName], k.data[keyName])
}
