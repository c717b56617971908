package auth

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

const (
	pemRequest       = "CERTIFICATE REQUEST"
	allAuthenticated = "system:authenticated"
)

// MaxRequestBytes bounds the PEM request in a CSR. One for a 4096-bit RSA key has under 2,000 bytes.
// The hub chart's admission policy repeats the limit.
const MaxRequestBytes = 8 << 10

var usages = []certificatesv1.KeyUsage{
	certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment, certificatesv1.UsageClientAuth,
}

// Request is a well-formed CSR for an agent's certificate.
type Request struct {
	Identity
	CSR *certificatesv1.CertificateSigningRequest
	// Key is the Fingerprint of the public key.
	Key string

	groups []string
	// certified is when the certificate that the request shows was signed, or zero.
	certified time.Time
}

// Fingerprint is a short name for a public key.
func Fingerprint(key crypto.PublicKey) (string, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return "", fmt.Errorf("public key: %w", err)
	}
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:16]), nil
}

// NewCSR returns the CSR for id and key. Its name is a hash of the key and of occasion, which tells apart several
// requests for one key. So an agent that submits it again after a crash does not create a second CSR.
func NewCSR(id Identity, key crypto.Signer, occasion ...string) (*certificatesv1.CertificateSigningRequest, error) {
	fingerprint, err := Fingerprint(key.Public())
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: id.Subject()}, key)
	if err != nil {
		return nil, fmt.Errorf("sign certificate request: %w", err)
	}
	suffix := sha256.Sum256(fmt.Append(nil, fingerprint, occasion))
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{
			Name:         id.Cluster + "-" + hex.EncodeToString(suffix[:5]),
			GenerateName: id.Cluster + "-",
			Labels:       map[string]string{clusterv1.ClusterNameLabelKey: id.Cluster},
		},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: pemRequest, Bytes: der}),
			SignerName: certificatesv1.KubeAPIServerClientSignerName,
			Usages:     usages,
		},
	}, nil
}

// ParseRequest checks that csr asks for an agent's certificate, for the
// cluster in its label, and for nothing more. It says nothing of who asked.
func ParseRequest(csr *certificatesv1.CertificateSigningRequest) (Request, error) {
	if signer := csr.Spec.SignerName; signer != certificatesv1.KubeAPIServerClientSignerName {
		return Request{}, fmt.Errorf("its signer is %q, not %q", signer, certificatesv1.KubeAPIServerClientSignerName)
	}
	parsed, err := parseClientRequest(csr)
	if err != nil {
		return Request{}, err
	}
	if len(parsed.DNSNames)+len(parsed.IPAddresses)+len(parsed.EmailAddresses)+len(parsed.URIs) > 0 {
		return Request{}, errors.New("it asks for subject alternative names")
	}
	cluster := csr.Labels[clusterv1.ClusterNameLabelKey]
	id, ok := ParseUser(parsed.Subject.CommonName)
	if !ok || id.Cluster != cluster {
		return Request{}, fmt.Errorf(
			"its name %q is not that of an agent of cluster %q", parsed.Subject.CommonName, cluster)
	}
	groups := parsed.Subject.Organization
	if !slices.Contains(groups, id.Group()) || !sets.New(id.Group(), AgentsGroup).HasAll(groups...) {
		return Request{}, fmt.Errorf("its groups %q are not those of cluster %q", groups, cluster)
	}
	key, err := Fingerprint(parsed.PublicKey)
	request := Request{Identity: id, CSR: csr, Key: key, groups: groups}
	request.certified = request.shownCertificateTime()
	return request, err
}

// ParseRequests returns the CSRs that ParseRequest finds well-formed.
func ParseRequests(csrs []*certificatesv1.CertificateSigningRequest) (requests []Request) {
	for _, csr := range csrs {
		if request, err := ParseRequest(csr); err == nil {
			requests = append(requests, request)
		}
	}
	return requests
}

// parseClientRequest checks what the requests of agents and of add-ons have in common.
func parseClientRequest(csr *certificatesv1.CertificateSigningRequest) (*x509.CertificateRequest, error) {
	if size := len(csr.Spec.Request); size > MaxRequestBytes {
		return nil, fmt.Errorf("its certificate request has %d bytes, and the limit is %d", size, MaxRequestBytes)
	}
	if asked := csr.Spec.Usages; !sets.New(usages...).HasAll(asked...) ||
		!slices.Contains(asked, certificatesv1.UsageClientAuth) {
		return nil, fmt.Errorf("its usages %q are not those of a client certificate", asked)
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil || block.Type != pemRequest {
		return nil, errors.New("it holds no PEM certificate request")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("its certificate request does not parse: %w", err)
	}
	return parsed, nil
}

// IsRenewal reports whether the requester already holds exactly the subject
// that it asks for.
func (r Request) IsRenewal() bool {
	return r.CSR.Spec.Username == r.User() &&
		sets.New(r.CSR.Spec.Groups...).Delete(allAuthenticated).Equal(sets.New(r.groups...))
}

// SubmittedByAgent reports whether the CSR was submitted with an agent's certificate, and not with a join token.
func (r Request) SubmittedByAgent() bool {
	_, isAgent := ParseUser(r.CSR.Spec.Username)
	return isAgent
}

// AsksToJoin reports whether the request is one that an operator may be asked to approve. That leaves out an agent's
// renewals, which the hub answers, and includes an agent that shows a certificate that the hub has not recorded.
func (r Request) AsksToJoin() bool { return !r.SubmittedByAgent() || r.ShowsCertificate() }

// IsApproved reports whether the CSR is approved, and has not failed since.
func (r Request) IsApproved() bool {
	verdict := Verdict(r.CSR)
	return verdict != nil && verdict.Type == certificatesv1.CertificateApproved
}

// IsSigned reports whether the CSR has its certificate.
func (r Request) IsSigned() bool { return len(r.CSR.Status.Certificate) > 0 }

// Verdict returns a CSR's Denied or Failed condition, else its Approved one,
// else nil.
func Verdict(csr *certificatesv1.CertificateSigningRequest) *certificatesv1.CertificateSigningRequestCondition {
	var approved *certificatesv1.CertificateSigningRequestCondition
	for i := range csr.Status.Conditions {
		condition := &csr.Status.Conditions[i]
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch condition.Type {
		case certificatesv1.CertificateDenied, certificatesv1.CertificateFailed:
			return condition
		case certificatesv1.CertificateApproved:
			approved = condition
		}
	}
	return approved
}

// WithVerdict returns a copy of csr that is approved or denied, to be written to its approval subresource.
func WithVerdict(
	csr *certificatesv1.CertificateSigningRequest, verdict certificatesv1.RequestConditionType, reason, message string,
) *certificatesv1.CertificateSigningRequest {
	csr = csr.DeepCopy()
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: verdict, Status: corev1.ConditionTrue, Reason: reason, Message: message,
	})
	return csr
}

// Unsigned explains a CSR that stays approved without a certificate.
func Unsigned(name string) error {
	return fmt.Errorf("CSR %s is approved, but the hub has not signed it: its controller manager must sign "+
		"for %s, which some hosted control planes do not; enable that signer, or use another cluster as the hub",
		name, certificatesv1.KubeAPIServerClientSignerName)
}

// Refused explains a CSR whose verdict is Denied or Failed.
func Refused(name string, verdict *certificatesv1.CertificateSigningRequestCondition) error {
	what := "denied"
	if verdict.Type == certificatesv1.CertificateFailed {
		what = "could not sign"
	}
	return fmt.Errorf("the hub %s CSR %s (%s: %s): to ask again, run `kubectl delete csr %s` on the hub",
		what, name, verdict.Reason, verdict.Message, name)
}

// ByAge orders requests, the oldest first.
func ByAge(a, b Request) int {
	return cmp.Or(a.CSR.CreationTimestamp.Compare(b.CSR.CreationTimestamp.Time), cmp.Compare(a.CSR.Name, b.CSR.Name))
}
