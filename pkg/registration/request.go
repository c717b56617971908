package registration

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/internal/platform/readiness"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// patience is how long an automatic step may take before it is reported:
	// the signing of a CSR, or the approval of a renewal.
	patience = 10 * time.Second
	// submitTimeout keeps a silent hub from delaying a corrected address.
	submitTimeout = 15 * time.Second
	// announceDelay lets the hub deny a retired agent before that brings its deleted cluster back.
	announceDelay = 2 * time.Second
)

var errRetired = errors.New("the hub has retired this agent name, because the cluster was deleted or replaced")

// request is one CSR, followed until it yields a certificate.
type request struct {
	why purpose
	// via is the digest of the bootstrap kubeconfig that the credential will have answered for.
	via    string
	hub    hubAddress
	client *kube.Client
	// clientID, if the agent has one, is proven in the CSR.
	clientID string
	*pending

	csr     *certificatesv1.CertificateSigningRequest
	watch   *kube.Cache[*certificatesv1.CertificateSigningRequest]
	stop    func()
	started time.Time
	// announced says that the hub has had the ManagedCluster of a join.
	announced bool
	// approved is when this process first saw the approval.
	approved time.Time
	// reached is when the hub last answered, or the request started.
	reached time.Time
}

// start begins to follow the request's CSR, which may not exist yet.
func (a *Agent) start(ctx context.Context, r *request, current *credential) (err error) {
	if r.pending, err = a.loadPending(ctx, r.why, current); err != nil {
		return err
	}
	// The hub judges a request by its token, so another token makes another request.
	occasion := []string{r.via}
	if r.why == regain {
		occasion = append(occasion, string(current.certPEM))
	}
	if r.csr, err = auth.NewCSR(r.Identity, r.key, occasion...); err != nil {
		return err
	}
	if r.clientID != "" {
		if err := auth.ProveClientID(r.csr, r.clientID); err != nil {
			return err
		}
	}
	if lifetime := a.opts.CertificateLifetime; lifetime > 0 {
		r.csr.Spec.ExpirationSeconds = new(int32(lifetime.Seconds()))
	}
	r.watch = watchNamed(kube.CSRs.On(r.client), r.csr.Name, a.wake)
	r.started, r.reached, r.stop = time.Now(), time.Now(), reconcile.Start(ctx, r.watch.Run)
	a.request = r
	return nil
}

func (a *Agent) endRequest() {
	if r := a.request; r != nil {
		r.stop()
		if r.why != renew {
			r.client.Reconnect() // nothing uses the token any more
		}
		a.request = nil
	}
}

// advance submits the CSR if the hub lacks it, and returns the certificate
// once it is issued. Until then, the error says what it waits for.
func (a *Agent) advance(ctx context.Context, r *request) (certPEM []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	if err := r.watch.Wait(ctx); err != nil {
		return nil, r.explain(err)
	}
	r.reached = time.Now()
	csr := r.watch.Get("", r.csr.Name)
	if r.mustAnnounce(csr) {
		cluster, err := a.announce(ctx, r.client)
		if err == nil && csr != nil && auth.Verdict(csr) == nil && csr.CreationTimestamp.Before(&cluster.CreationTimestamp) {
			err = r.repeat(ctx, cluster)
		}
		if err != nil {
			return nil, r.explain(err)
		}
		// The hub may yet delete the cluster that left.
		if r.announced = !managedcluster.HasUnjoined(cluster); !r.announced {
			a.loop.AddAfter("", announceDelay)
		}
	}
	if csr == nil {
		if csr, err = a.submit(ctx, r); err != nil {
			return nil, r.explain(err)
		}
	}
	verdict := auth.Verdict(csr)
	switch {
	case verdict == nil && r.why == join:
		return nil, readiness.Waiting(fmt.Sprintf("CSR %s awaits approval: run `spokectl accept --clusters %s` on the hub", csr.Name, r.Cluster))
	case verdict == nil && r.why == regain:
		return nil, after(r.started, fmt.Errorf("the hub has no record of this agent's key, or does not accept the cluster, so CSR %s awaits approval: run `spokectl accept --clusters %s` on the hub", csr.Name, r.Cluster))
	case verdict == nil:
		return nil, after(r.started, fmt.Errorf("the hub has not approved renewal CSR %s: check that spokelet-hub is running, or run `kubectl certificate approve %s`", csr.Name, csr.Name))
	case verdict.Reason == v1alpha1.ReasonIdentityRetired && r.why != renew:
		return nil, errRetired
	case verdict.Reason == v1alpha1.ReasonNotInvited:
		return nil, fmt.Errorf("the hub denied CSR %s: %s", csr.Name, verdict.Message)
	case verdict.Type != certificatesv1.CertificateApproved:
		return nil, auth.Refused(csr.Name, verdict)
	case len(csr.Status.Certificate) == 0:
		if r.approved.IsZero() {
			r.approved = time.Now()
		}
		return nil, after(r.approved, auth.Unsigned(csr.Name))
	}
	return csr.Status.Certificate, nil
}

// mustAnnounce reports whether the hub may lack the ManagedCluster. csr is nil until it is submitted.
func (r *request) mustAnnounce(csr *certificatesv1.CertificateSigningRequest) bool {
	if r.why == join {
		// Also where the CSR is from an earlier try: the cluster may have been deleted since.
		return csr == nil || !r.announced
	}
	return r.why == regain && !r.announced && csr != nil && auth.Verdict(csr) == nil && time.Since(r.started) >= announceDelay
}

// repeat submits the request once more, because no token admits one that is
// older than its cluster. The hub then approves the first too, for its key.
func (r *request) repeat(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	again := r.csr.DeepCopy()
	again.Name += fmt.Sprintf("-%.5s", cluster.UID)
	if _, err := kube.CSRs.On(r.client).Create(ctx, again); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("submit CSR: %w", err)
	}
	return nil
}

// errPatient stands for a step that is slow, but not yet worth reporting.
var errPatient = errors.New("waiting")

func after(since time.Time, err error) error {
	if time.Since(since) < patience {
		return errPatient
	}
	return err
}

func (a *Agent) submit(ctx context.Context, r *request) (*certificatesv1.CertificateSigningRequest, error) {
	csr, err := kube.CSRs.On(r.client).Create(ctx, r.csr)
	if apierrors.IsAlreadyExists(err) {
		return kube.CSRs.On(r.client).Get(ctx, r.csr.Name)
	} else if err != nil {
		return nil, fmt.Errorf("submit CSR: %w", err)
	}
	r.watch.Store(csr)
	r.started, r.approved = time.Now(), time.Time{}
	a.log.Info("submitted CSR", zap.String("csr", csr.Name), zap.String("purpose", string(r.why)), zap.String("user", r.User()))
	return csr, nil
}

func (r *request) explain(err error) error {
	if r.why != renew {
		return explain.Bootstrap(r.hub.Server, err)
	}
	return fmt.Errorf("renew the certificate: %w", explain.Hub(r.hub.Server, err))
}
