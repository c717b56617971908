package registration

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// showCertificate submits a CSR that carries the agent's certificate, to prove to a hub that has never
// authorized the agent that its CSR was approved. Kubernetes deletes an approved CSR after an hour, so if
// the hub's controller is down for longer, the certificate is the only evidence left. The agent repeats
// this, because Kubernetes deletes an unanswered CSR too, after a day.
func (a *Agent) showCertificate(ctx context.Context, current *credential) error {
	// A hub that is only busy needs no further requests.
	wait := a.opts.FailoverAfter
	if a.conn.lastingProblem(wait) != forbidden || time.Since(a.conn.since) < wait ||
		time.Since(a.certificateShownAt) < wait {
		return nil
	}
	a.certificateShownAt = time.Now()
	// The key stays in the pending Secret until the hub has authorized the agent once. After
	// that, a refusal means that the cluster was deleted or replaced.
	pending, err := a.secrets.Get(ctx, v1alpha1.PendingSecret)
	if apierrors.IsNotFound(err) || err == nil && !bytes.Equal(pending.Data[corev1.TLSPrivateKeyKey], current.keyPEM) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read Secret %s: %w", v1alpha1.PendingSecret, err)
	}
	csr, err := auth.NewCSRShowing(current.Identity, signerOf(current.keyPEM), current.certificate.Leaf.Raw)
	if err != nil {
		return err
	}
	csr.Spec.ExpirationSeconds = new(int32(minLifetime.Seconds())) // the agent keeps the certificate that it has
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	switch _, err := kube.CSRs.On(a.conn.client).Create(ctx, csr); {
	case err == nil:
		a.log.Info("showed the certificate to a hub that has not admitted it", zap.String("csr", csr.Name))
	case !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err): // a stock hub forbids it
		return fmt.Errorf("submit CSR: %w", err)
	}
	return nil
}
