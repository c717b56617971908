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
	// reportAfter is how long an automatic step may take before it is reported:
	// the signing of a CSR, or the approval of a renewal.
	reportAfter = 10 * time.Second
	// submitTimeout keeps a silent hub from delaying a corrected address.
	submitTimeout = 15 * time.Second
	// createClusterDelay gives the hub time to deny a retired agent's CSR
	// before that agent recreates its deleted cluster.
	createClusterDelay = 2 * time.Second
)

var errRetired = errors.New("the hub has retired this agent name, because the cluster was deleted or replaced")

// request is one CSR, which the agent watches until a certificate is issued.
type request struct {
	purpose csrPurpose
	// bootstrapDigest is the digest of the bootstrap kubeconfig to record in the new credential.
	bootstrapDigest string
	hub             hubAddress
	client          *kube.Client
	// clientID may be empty. Otherwise the CSR carries a proof that the agent knows it.
	clientID string
	*pending

	csr     *certificatesv1.CertificateSigningRequest
	watch   *kube.Cache[*certificatesv1.CertificateSigningRequest]
	stop    func()
	started time.Time
	// clusterCreated says that the ManagedCluster has been created or found during this request.
	clusterCreated bool
	// approved is when this process first saw the approval.
	approved time.Time
	// reached is when the hub last answered, or the request started.
	reached time.Time
}

// start begins to watch the request's CSR, which may not exist yet.
func (a *Agent) start(ctx context.Context, r *request, current *credential) (err error) {
	if r.pending, err = a.loadPending(ctx, r.purpose, current); err != nil {
		return err
	}
	// The hub judges a CSR by the token that submitted it, so another token must give the CSR another name.
	nameInputs := []string{r.bootstrapDigest}
	if r.purpose == regain {
		nameInputs = append(nameInputs, string(current.certPEM))
	}
	if r.csr, err = auth.NewCSR(r.Identity, r.key, nameInputs...); err != nil {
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
		if r.purpose != renew {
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
	if r.mayLackCluster(csr) {
		cluster, err := a.ensureManagedCluster(ctx, r.client)
		if err == nil && csr != nil && auth.Verdict(csr) == nil && csr.CreationTimestamp.Before(&cluster.CreationTimestamp) {
			err = r.resubmit(ctx, cluster)
		}
		if err != nil {
			return nil, r.explain(err)
		}
		// A ManagedCluster that has unjoined is about to be deleted, and must then be created again.
		if r.clusterCreated = !managedcluster.HasUnjoined(cluster); !r.clusterCreated {
			a.loop.AddAfter("", createClusterDelay)
		}
	}
	if csr == nil {
		if csr, err = a.submit(ctx, r); err != nil {
			return nil, r.explain(err)
		}
	}
	verdict := auth.Verdict(csr)
	switch {
	case verdict == nil && r.purpose == join:
		return nil, readiness.Waiting(fmt.Sprintf(
			"CSR %s awaits approval: run `spokectl accept --clusters %s` on the hub", csr.Name, r.Cluster))
	case verdict == nil && r.purpose == regain:
		return nil, inProgressOr(r.started, fmt.Errorf(
			"the hub has no record of this agent's key, or does not accept the cluster, "+
				"so CSR %s awaits approval: run `spokectl accept --clusters %s` on the hub", csr.Name, r.Cluster))
	case verdict == nil:
		return nil, inProgressOr(r.started, fmt.Errorf("the hub has not approved renewal CSR %s: "+
			"check that spokelet-hub is running, or run `kubectl certificate approve %s`", csr.Name, csr.Name))
	case verdict.Reason == v1alpha1.ReasonIdentityRetired && r.purpose != renew:
		return nil, errRetired
	case verdict.Reason == v1alpha1.ReasonNotInvited:
		return nil, fmt.Errorf("the hub denied CSR %s: %s", csr.Name, verdict.Message)
	case verdict.Type != certificatesv1.CertificateApproved:
		return nil, auth.Refused(csr.Name, verdict)
	case len(csr.Status.Certificate) == 0:
		if r.approved.IsZero() {
			r.approved = time.Now()
		}
		return nil, inProgressOr(r.approved, auth.Unsigned(csr.Name))
	}
	return csr.Status.Certificate, nil
}

// mayLackCluster reports whether the hub may lack the ManagedCluster. csr is nil until it is submitted.
func (r *request) mayLackCluster(csr *certificatesv1.CertificateSigningRequest) bool {
	if r.purpose == join {
		// This holds for a CSR from an earlier attempt too, because the cluster may have been deleted since.
		return csr == nil || !r.clusterCreated
	}
	return r.purpose == regain && !r.clusterCreated && csr != nil && auth.Verdict(csr) == nil &&
		time.Since(r.started) >= createClusterDelay
}

// resubmit submits the CSR again under another name, because the hub approves no CSR automatically that is older
// than its ManagedCluster. The hub then approves the first CSR too, since it has the same key.
func (r *request) resubmit(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	again := r.csr.DeepCopy()
	again.Name += fmt.Sprintf("-%.5s", cluster.UID)
	if _, err := kube.CSRs.On(r.client).Create(ctx, again); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("submit CSR: %w", err)
	}
	return nil
}

// errInProgress means that a step has not finished, and has not yet taken long enough to be reported.
var errInProgress = errors.New("waiting")

// inProgressOr returns errInProgress for a step that began only recently, and err after that.
func inProgressOr(since time.Time, err error) error {
	if time.Since(since) < reportAfter {
		return errInProgress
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
	a.log.Info("submitted CSR", zap.String("csr", csr.Name),
		zap.String("purpose", string(r.purpose)), zap.String("user", r.User()))
	return csr, nil
}

func (r *request) explain(err error) error {
	if r.purpose != renew {
		return explain.Bootstrap(r.hub.Server, err)
	}
	return fmt.Errorf("renew the certificate: %w", explain.Hub(r.hub.Server, err))
}
