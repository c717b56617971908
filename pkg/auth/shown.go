package auth

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// signerBackdate is how far before the time of signing Kubernetes sets a certificate's NotBefore.
const signerBackdate = 5 * time.Minute

// NewCSRShowing returns the CSR with which an agent shows its certificate to a hub that missed the approval.
// It asks for the same name and key, and must be submitted with that certificate.
//
// The CSR is named after the user. That is the only CSR that admission lets an agent without rights create,
// so a retired certificate cannot flood the hub.
func NewCSRShowing(id Identity, key crypto.Signer, der []byte) (*certificatesv1.CertificateSigningRequest, error) {
	csr, err := NewCSR(id, key)
	if err != nil {
		return nil, err
	}
	csr.Name, csr.GenerateName = id.User(), ""
	csr.Annotations = map[string]string{
		v1alpha1.AnnotationCertificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
	}
	return csr, nil
}

// ShowsCertificate reports whether the request shows the certificate that it was submitted with.
func (r Request) ShowsCertificate() bool { return !r.certified.IsZero() }

// CertifiedFor reports whether the request shows a certificate that was signed since the cluster was created.
// An older certificate was approved for an earlier cluster of that name, and proves nothing.
func (r Request) CertifiedFor(cluster *clusterv1.ManagedCluster) bool {
	return r.ShowsCertificate() && !r.certified.Before(cluster.CreationTimestamp.Time)
}

// shownCertificateTime returns when the certificate in the CSR's annotation was signed, or zero. It believes
// the annotation only if the API server has recorded that very certificate as the requester's credential.
func (r Request) shownCertificateTime() time.Time {
	block, _ := pem.Decode([]byte(r.CSR.Annotations[v1alpha1.AnnotationCertificate]))
	if block == nil || !r.IsRenewal() {
		return time.Time{}
	}
	credential := fmt.Sprintf("X509SHA256=%x", sha256.Sum256(block.Bytes))
	if !slices.Contains(r.CSR.Spec.Extra[user.CredentialIDKey], credential) {
		return time.Time{}
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return time.Time{}
	}
	return certificate.NotBefore.Add(signerBackdate)
}
