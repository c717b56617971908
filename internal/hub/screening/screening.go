// Package screening keeps join tokens and agents from misusing their right to submit CSRs. It denies each of
// their CSRs that is not a well-formed request of an agent or an add-on, and it deletes their oldest CSRs once
// they have too many. It never touches a CSR that anyone else submitted.
package screening

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	// batchDelay lets one pass serve many CSRs, as when a fleet joins with one token.
	batchDelay = 100 * time.Millisecond
	// workers and requestsPerWorker leave half of the client's requests in flight to the hub's other controllers.
	workers           = 4
	requestsPerWorker = 4
)

type controller struct {
	hub *state.Hub

	mu sync.Mutex
	// bySubmitter has the CSRs of each token and agent, by name.
	bySubmitter map[string]map[string]*state.CSR
	// registered has the CSRs that were found to match their add-on, so that each costs one read.
	registered map[*state.CSR]bool
}

// New returns the controller's loop. It is keyed by submitter, so a flood occupies one worker only.
func New(hub *state.Hub) *reconcile.Loop {
	c := &controller{hub: hub, bySubmitter: map[string]map[string]*state.CSR{}, registered: map[*state.CSR]bool{}}
	loop := reconcile.New(reconcile.Options{Name: "screening", Workers: workers, Log: hub.Log}, c.reconcile)
	hub.CSRs().OnChange(func(change kube.Change[*state.CSR]) {
		c.observe(change)
		if change.New.Submitter != "" && !change.Deleted {
			loop.AddAfter(change.New.Submitter, batchDelay)
		}
	})
	return loop
}

func (c *controller) observe(change kube.Change[*state.CSR]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := change.Old; old != nil {
		delete(c.registered, c.bySubmitter[old.Submitter][old.Name])
		if delete(c.bySubmitter[old.Submitter], old.Name); len(c.bySubmitter[old.Submitter]) == 0 {
			delete(c.bySubmitter, old.Submitter)
		}
	}
	if csr := change.New; csr.Submitter != "" && !change.Deleted {
		if c.bySubmitter[csr.Submitter] == nil {
			c.bySubmitter[csr.Submitter] = map[string]*state.CSR{}
		}
		c.bySubmitter[csr.Submitter][csr.Name] = csr
	}
}

func (c *controller) reconcile(ctx context.Context, submitter string) (time.Duration, error) {
	c.mu.Lock()
	csrs := slices.Collect(maps.Values(c.bySubmitter[submitter]))
	c.mu.Unlock()

	var group errgroup.Group
	group.SetLimit(requestsPerWorker)
	start := func(step func(context.Context, *state.CSR) error, csr *state.CSR) {
		group.Go(func() error {
			// A CSR that has changed comes through the watch again.
			if err := step(ctx, csr); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return err
			}
			return nil
		})
	}
	kept, excess := limit(submitter, csrs)
	for _, csr := range kept {
		if auth.Verdict(&csr.CertificateSigningRequest) == nil && csr.Request == nil {
			start(c.screen, csr)
		}
	}
	for _, csr := range excess {
		start(c.delete, csr)
	}
	if len(excess) > 0 {
		c.hub.Log.Warn("deleting the oldest CSRs of a token or an agent that has too many",
			zap.String("submitter", submitter), zap.Int("count", len(excess)))
	}
	return 0, group.Wait()
}

// screen refuses an unanswered CSR, unless an add-on registers it.
func (c *controller) screen(ctx context.Context, csr *state.CSR) (err error) {
	fault := csr.Fault
	if csr.AddOn != nil {
		if fault, err = c.addOnFault(ctx, csr); fault == "" {
			return err
		}
	}
	// Denying takes the right to approve for the CSR's signer, which the hub has for this one only.
	if csr.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		c.hub.Log.Warn("deleting an invalid CSR for another signer",
			zap.String("submitter", csr.Submitter), zap.String("csr", csr.Name), zap.String("because", fault))
		return c.delete(ctx, csr)
	}
	_, err = c.hub.AnswerCSR(ctx, &csr.CertificateSigningRequest, certificatesv1.CertificateDenied,
		v1alpha1.ReasonInvalidRequest, "This is not a valid request of an agent or an add-on: "+fault+".")
	return err
}

func (c *controller) addOnFault(ctx context.Context, csr *state.CSR) (string, error) {
	c.mu.Lock()
	known := c.registered[csr]
	c.mu.Unlock()
	if known {
		return "", nil
	}
	registrations, err := readRegistrations(ctx, c.hub.Client, csr.AddOn)
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(registrations, func(r registration) bool { return r.allows(csr.AddOn) }) {
		return fmt.Sprintf("no ManagedClusterAddOn %s/%s registers its signer and subject",
			csr.AddOn.Agent.Cluster, csr.AddOn.Name), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySubmitter[csr.Submitter][csr.Name] == csr {
		c.registered[csr] = true
	}
	return "", nil
}

func (c *controller) delete(ctx context.Context, csr *state.CSR) error {
	if err := state.CSRType.On(c.hub.Client).DeleteUnchanged(ctx, csr); err != nil {
		return fmt.Errorf("delete CSR %s: %w", csr.Name, err)
	}
	return nil
}
