package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	operatorv1 "open-cluster-management.io/api/operator/v1"

	"github.com/spokelet/spokelet/internal/platform/explain"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/registration"
)

const hubTimeout = 10 * time.Second

// supported returns why a Klusterlet cannot be taken over, or nil. The caller puts the subject before the text.
func supported(k *operatorv1.Klusterlet) error {
	mode := k.Spec.DeployOption.Mode
	if mode != "" && mode != operatorv1.InstallModeDefault && mode != operatorv1.InstallModeSingleton {
		return fmt.Errorf("is in mode %s, and Spokelet has no hosted mode: "+
			"only Default and Singleton can be taken over", mode)
	}
	if config := k.Spec.RegistrationConfiguration; config != nil {
		if driver := config.RegistrationDriver.AuthType; driver != "" && driver != operatorv1.CSRAuthType {
			return fmt.Errorf("registers with the driver %s, and Spokelet only with csr", driver)
		}
	}
	if k.DeletionTimestamp != nil {
		return errors.New("is being deleted, and its agent's namespace with it: " +
			"wait until both are gone, and join with a token")
	}
	if i := slices.IndexFunc(k.Finalizers, func(f string) bool { return f != cleanupFinalizer }); i >= 0 {
		return fmt.Errorf("has the finalizer %q, which would keep it terminating, "+
			"so that an operator could still delete the agent's namespaces: have that removed first", k.Finalizers[i])
	}
	return nil
}

// checkSecrets makes sure that our agent will start with this credential, and keep it.
func (s *Stock) checkSecrets(ctx context.Context) error {
	if s.secretsIn != ocm.AgentNamespace {
		secret, err := s.secret(ctx, ocm.AgentNamespace, ocm.HubSecret)
		if err != nil {
			return err
		}
		if secret != nil {
			if other, err := registration.ReadAgentCredential(secret); err == nil && other.Identity != s.Credential.Identity {
				return fmt.Errorf("namespace %s already has the credential of another agent, for cluster %s: "+
					"run `spokectl unjoin` first", ocm.AgentNamespace, other.Cluster)
			}
		}
	}
	if s.Klusterlet == nil {
		return nil
	}
	// Our agent will use the first of these bootstrap Secrets that exists. If that named another hub, it would move.
	for _, namespace := range []string{s.secretsIn, ocm.AgentNamespace} {
		secret, err := s.secret(ctx, namespace, ocm.BootstrapSecret)
		if err != nil {
			return err
		}
		if secret == nil {
			continue
		}
		if server, err := registration.ServerOf(secret); err == nil && server != s.Credential.Hub.Host() {
			return fmt.Errorf("the Secret %s/%s leads to %q, where the agent would move from %s: "+
				"delete that Secret, or let the stock agent move first",
				namespace, ocm.BootstrapSecret, server, s.Credential.Hub.Host())
		}
		break
	}
	return nil
}

// checkNotDelivered refuses a klusterlet that a work delivers, because our agent would apply that work and restore it.
func (s *Stock) checkNotDelivered(ctx context.Context) error {
	inventories, err := optional(kube.AppliedManifestWorks.On(s.client).List(ctx, kube.Selector{}))
	if err != nil {
		return fmt.Errorf("list AppliedManifestWorks: %w", err)
	}
	for _, inventory := range inventories {
		for _, listed := range inventory.Status.AppliedResources {
			operator := slices.ContainsFunc(s.operators, func(d *appsv1.Deployment) bool {
				return string(d.UID) == listed.UID
			})
			if s.Klusterlet != nil && (operator || string(s.Klusterlet.UID) == listed.UID) {
				return fmt.Errorf("the work %q delivers the stock klusterlet itself, and would restore it: "+
					"on the hub, set that work's deleteOption to Orphan, wait until it is Applied, and delete it",
					inventory.Spec.ManifestWorkName)
			}
		}
	}
	return nil
}

// checkHub lists the cluster's works, which verifies the hub's address and CA,
// the agent's certificate, and that the cluster is accepted.
func (s *Stock) checkHub(ctx context.Context) error {
	c := s.Credential
	if time.Now().After(c.Expires) {
		return fmt.Errorf("the agent's certificate expired at %s: "+
			"give the stock agent a new token first, so that it gets another", c.Expires.Format(time.RFC3339))
	}
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	_, err := kube.Metadata(kube.ManifestWorks).On(c.Hub).In(c.Cluster).List(ctx, kube.Selector{})
	switch {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return fmt.Errorf("the hub at %s refuses the agent's certificate: cluster %s must be accepted there first",
			c.Hub.Host(), c.Cluster)
	case err != nil:
		return fmt.Errorf("try the agent's certificate: %w", explain.Hub(c.Hub.Host(), err))
	}
	return nil
}
