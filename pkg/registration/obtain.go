package registration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// ask pursues a certificate with the token, at the given entrance.
func (a *Agent) ask(ctx context.Context, need remedy, offered *bootstrap, at entrance, current *credential) error {
	why := need.ask
	if why == regain && a.retired == current.User() {
		if !offered.isNew(current) {
			return fmt.Errorf("%s, and %w: to join anew, run `spokectl join` with a new token", need.reason, errRetired)
		}
		why = join
	}
	if r := a.request; r == nil || r.why != why || r.via != offered.digest || !r.hub.sameRoute(at.hub) {
		a.endRequest()
		client, err := kube.New(at.config, kube.Options{})
		if err != nil {
			return fmt.Errorf("bootstrap kubeconfig: %w", err)
		}
		if err := a.start(ctx, &request{why: why, via: offered.digest, hub: at.hub, client: client, clientID: offered.clientID}, current); err != nil {
			return err
		}
		a.log.Info("joining the hub", zap.String("hub", at.hub.Server), zap.String("because", need.reason))
	}
	err := a.finish(ctx, current)
	if err != nil && why == regain {
		return fmt.Errorf("%s: %w", need.reason, err)
	}
	return err
}

// renew pursues a certificate for a new key, under the same name.
func (a *Agent) renew(ctx context.Context, current *credential) error {
	if r := a.request; r == nil || r.why != renew {
		a.endRequest()
		if err := a.start(ctx, &request{why: renew, via: current.bootstrap, hub: current.hub, client: a.link.client}, current); err != nil {
			return err
		}
	}
	return a.finish(ctx, current)
}

// finish stores the certificate of the current request, once there is one.
func (a *Agent) finish(ctx context.Context, current *credential) error {
	r := a.request
	a.tidy = false
	certPEM, err := a.advance(ctx, r)
	if errors.Is(err, errRetired) {
		a.endRequest()
		if r.why == regain {
			a.retired = r.User()
		}
		a.wake()
		return cmp.Or(a.dropPending(ctx), errPatient)
	} else if err != nil {
		return err
	}
	issued, err := newCredential(r.hub, certPEM, r.keyPEM, r.via)
	if err == nil && issued.Identity != r.Identity {
		err = fmt.Errorf("it is for %s", issued.User())
	}
	if err != nil {
		return fmt.Errorf("the certificate in CSR %s is not usable (%w): delete that CSR on the hub to ask again", r.csr.Name, err)
	}
	if current != nil && current.hub.sameRoute(issued.hub) {
		issued.published = current.published
	}
	if err := a.store(ctx, issued); err != nil {
		return err
	}
	a.endRequest()
	a.obtained, a.detour = time.Now(), 0
	a.reissues++
	if r.why == regain {
		a.regains++
	}
	certificates.WithLabelValues(string(r.why)).Inc()
	a.log.Info("obtained a certificate", zap.String("purpose", string(r.why)), zap.String("user", issued.User()),
		zap.String("expires", issued.certificate.Leaf.NotAfter.Format(time.RFC3339)))
	a.wake()
	return a.connect(ctx, issued, a.wake)
}

// settle clears up after a request, or a bootstrap kubeconfig, that is not needed.
func (a *Agent) settle(ctx context.Context, current *credential, offered *bootstrap) (err error) {
	a.endRequest()
	// Until the hub has answered, a pending join may still be wanted.
	if !a.link.admitted() {
		return a.showCertificate(ctx, current)
	}
	a.regains = 0
	if !a.tidy {
		if err := a.dropPending(ctx); err != nil {
			return err
		}
		a.tidy = true
	}
	if !offered.isNew(current) {
		return nil
	}
	if stands, err := a.link.stands(ctx); !stands {
		return err
	}
	if current, err = withGivenCAs(ctx, current, offered); err != nil {
		return err
	}
	// Noted as seen, so that it cannot undo a later removal of the cluster.
	current.bootstrap = offered.digest
	defer a.wake()
	return a.store(ctx, current)
}

func (a *Agent) store(ctx context.Context, c *credential) error {
	secret, err := c.secret()
	if err != nil {
		return err
	}
	secret, _, err = a.secrets.Apply(ctx, secret.Name, secret, kube.ApplyOptions{FieldManager: "spokelet", Force: true})
	if apierrors.IsConflict(err) && c.version != "" {
		return errPatient // the newer version is on its way through the watch
	} else if err != nil {
		return fmt.Errorf("write Secret %s: %w", ocm.HubSecret, err)
	}
	a.stored.Store(secret)
	return nil
}
