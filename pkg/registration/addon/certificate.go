package addon

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"go.uber.org/zap"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/registration"
)

const (
	// reportAfter is how long a request may go unanswered before that is reported.
	reportAfter = 10 * time.Second
	// maxUnanswered keeps an agent that restarts, and so loses its key, from flooding the hub.
	maxUnanswered = 10
)

// request is one CSR, which is watched until its certificate is stored.
type request struct {
	csr    *certificatesv1.CertificateSigningRequest
	keyPEM []byte
	// watch has all of the add-on's CSRs.
	watch     runningCache[*certificatesv1.CertificateSigningRequest]
	submitted time.Time
}

func (c *credential) certificateValidity(secret *corev1.Secret) validity {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return validity{}
	}
	due, since := registration.RenewalTime(pair.Leaf, c.obtained), c.started
	if !c.obtained.IsZero() {
		since = c.obtained
	}
	if after := c.controller.opts.RenewAfter; after > 0 && since.Add(after).Before(due) {
		due = since.Add(after)
	}
	return validity{due: due, expiry: pair.Leaf.NotAfter}
}

func (c *credential) newRequest(ctx context.Context) (*request, error) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("generate key: %w", err)
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("generate key: %w", err)
	}
	name := &pkix.Name{CommonName: c.User, Organization: c.Groups, OrganizationalUnit: c.Units}
	signed, err := cert.MakeCSR(key, name, []string{c.dnsName()}, nil)
	if err != nil {
		return nil, fmt.Errorf("sign certificate request: %w", err)
	}
	prefix := "addon-" + c.controller.cluster() + "-" + c.addOn + "-"
	csr := &certificatesv1.CertificateSigningRequest{
		// The name is chosen here, so that retrying after a lost reply does not create a second CSR.
		ObjectMeta: metav1.ObjectMeta{
			Name: prefix + rand.String(10), GenerateName: prefix,
			Labels: map[string]string{clusterv1.ClusterNameLabelKey: c.controller.cluster(), ocm.LabelAddOn: c.addOn},
		},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: signed, SignerName: c.signer, Usages: []certificatesv1.KeyUsage{
				certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment, certificatesv1.UsageClientAuth,
			},
		},
	}
	if lifetime := c.controller.opts.CertificateLifetime; lifetime > 0 {
		csr.Spec.ExpirationSeconds = new(int32(lifetime.Seconds()))
	}
	selector := kube.Selector{Labels: labels.FormatLabels(csr.Labels)}
	watch := startCache(ctx, kube.CSRs.On(c.controller.hub), selector, c.wake)
	return &request{csr: csr, keyPEM: keyPEM, watch: watch}, nil
}

func (c *credential) endRequest() {
	if c.request != nil {
		c.request.watch.stop()
		c.request = nil
	}
}

// obtainCertificate submits a CSR if the hub lacks it, and returns the
// certificate and key once it is issued. Until then, the error says what it waits for.
func (c *credential) obtainCertificate(ctx context.Context) (_ map[string][]byte, err error) {
	if c.request == nil {
		if c.request, err = c.newRequest(ctx); err != nil {
			return nil, err
		}
	}
	r, name := c.request, c.request.csr.Name
	if err := r.watch.Wait(ctx); err != nil {
		return nil, fmt.Errorf("watch the add-on's CSRs: %w", err)
	}
	csr := r.watch.Get("", name)
	if csr == nil {
		return nil, c.submit(ctx, r)
	}
	switch verdict := auth.Verdict(csr); {
	case verdict != nil && verdict.Type != certificatesv1.CertificateApproved:
		return nil, auth.Refused(name, verdict)
	case len(csr.Status.Certificate) > 0:
	case time.Since(r.submitted) < reportAfter:
		return nil, errInProgress
	case verdict == nil:
		return nil, fmt.Errorf("CSR %s awaits approval: check that the add-on's manager runs on the hub, "+
			"or run `kubectl certificate approve %[1]s`", name)
	default:
		return nil, fmt.Errorf("CSR %s is approved, but not signed: check that the signer %s runs on the hub", name, c.signer)
	}

	pair, err := tls.X509KeyPair(csr.Status.Certificate, r.keyPEM)
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		err = fmt.Errorf("it expired at %s", pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	if err != nil {
		return nil, fmt.Errorf("the certificate of CSR %s is unusable (%w): "+
			"to ask again, run `kubectl delete csr %[1]s` on the hub", name, err)
	}
	return map[string][]byte{corev1.TLSCertKey: csr.Status.Certificate, corev1.TLSPrivateKeyKey: r.keyPEM}, nil
}

// submit creates the CSR. It returns errInProgress if it succeeds.
func (c *credential) submit(ctx context.Context, r *request) error {
	unanswered := 0
	for _, csr := range r.watch.List() {
		// Anyone with a join token can submit a CSR with these labels.
		ours := csr.Spec.Username == c.controller.hubInfo.Identity.User() && csr.Spec.SignerName == c.signer
		if ours && auth.Verdict(csr) == nil {
			unanswered++
		}
	}
	if unanswered >= maxUnanswered {
		return fmt.Errorf("the hub has %d unanswered CSRs of this add-on: to ask again, run `kubectl delete csr -l %s` there",
			unanswered, labels.FormatLabels(r.csr.Labels))
	}
	csr, err := kube.CSRs.On(c.controller.hub).Create(ctx, r.csr)
	if err == nil {
		r.watch.Store(csr)
		r.submitted = time.Now()
		c.controller.log.Info("submitted an add-on's CSR", zap.String("addon", c.addOn), zap.String("csr", csr.Name))
	} else if !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("submit CSR: %w", err)
	}
	return errInProgress
}
