// Package takeover replaces a stock OCM agent (a klusterlet) with Spokelet's. It stops the klusterlet, and
// leaves its hub credential and its inventories (AppliedManifestWorks) where Spokelet's agent finds them.
// The cluster keeps its name, its certificate and its workloads. The package prints nothing.
//
// Every check runs before the first change, and an interrupted takeover can be run again. The Klusterlet
// never becomes terminating, because the stock operator would then delete the agent's namespaces.
package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	operatorv1 "open-cluster-management.io/api/operator/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/registration"
)

const (
	// Backup is the ConfigMap, in the agent's namespace, that keeps the Klusterlet so that it can be restored.
	Backup = "stock-klusterlet"
	// keyKlusterlet and keyNamespace are its keys.
	keyKlusterlet = "klusterlet.yaml"
	keyNamespace  = "namespace"

	cleanupFinalizer = "operator.open-cluster-management.io/klusterlet-cleanup"
)

var (
	klusterlets = kube.Type[*operatorv1.Klusterlet]{
		Group: operatorv1.GroupName, Version: "v1", Kind: "Klusterlet", Resource: "klusterlets",
	}
	deployments = kube.Type[*appsv1.Deployment]{
		Group: appsv1.GroupName, Version: "v1", Kind: "Deployment", Resource: "deployments",
	}

	// Stock Deployments are recognised by the label "app" that selects their pods.
	operatorApps = []string{"klusterlet"}
	agentApps    = []string{"klusterlet-agent", "klusterlet-registration-agent", "klusterlet-manifestwork-agent"}
)

// Stock is what is left of a stock installation on a cluster.
type Stock struct {
	// Klusterlet is nil once an earlier run has deleted it.
	Klusterlet *operatorv1.Klusterlet
	// Credential is the stock agent's hub credential, which Spokelet's agent goes on using.
	Credential *registration.AgentCredential

	client *kube.Client
	// namespace is where the stock agents run. secretsIn is the namespace to read their credential
	// from: the same one, or our agent's once an earlier run has copied the credential there.
	namespace, secretsIn string
	operators, agents    []*appsv1.Deployment
}

// Klusterlets lists a cluster's Klusterlets. It returns none if their CRD is not installed.
func Klusterlets(ctx context.Context, client *kube.Client) ([]*operatorv1.Klusterlet, error) {
	all, err := klusterlets.On(client).List(ctx, kube.Selector{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list the Klusterlets of %s: %w", client.Host(), err)
	}
	return all, nil
}

// NamespaceOf returns where a Klusterlet's agents run.
func NamespaceOf(klusterlet *operatorv1.Klusterlet) string {
	return cmp.Or(klusterlet.Spec.Namespace, ocm.AgentNamespace)
}

// Find reads the stock installation, and checks that it can be taken over. It changes nothing.
func Find(ctx context.Context, client *kube.Client) (*Stock, error) {
	s := &Stock{client: client, secretsIn: ocm.AgentNamespace}
	switch all, err := Klusterlets(ctx, client); {
	case err != nil:
		return nil, err
	case len(all) > 1:
		return nil, fmt.Errorf("this cluster has %d Klusterlets, and stopping their operator would strand the others: "+
			"a takeover needs exactly one", len(all))
	case len(all) == 1:
		s.Klusterlet, s.namespace, s.secretsIn = all[0], NamespaceOf(all[0]), NamespaceOf(all[0])
		if err := supported(s.Klusterlet); err != nil {
			return nil, fmt.Errorf("the Klusterlet %s %w", s.Klusterlet.Name, err)
		}
	default:
		backup, err := optional(kube.ConfigMaps.On(client).In(ocm.AgentNamespace).Get(ctx, Backup))
		if err != nil {
			return nil, fmt.Errorf("read ConfigMap %s: %w", Backup, err)
		}
		if s.namespace = ocm.AgentNamespace; backup != nil {
			s.namespace = cmp.Or(backup.Data[keyNamespace], s.namespace)
		}
	}
	for _, step := range []func(context.Context) error{
		s.findDeployments, s.readCredential, s.checkSecrets, s.checkNotDelivered, s.checkHub,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Stock) findDeployments(ctx context.Context) error {
	all, err := deployments.On(s.client).List(ctx, kube.Selector{})
	if err != nil {
		return fmt.Errorf("list Deployments: %w", err)
	}
	s.operators, s.agents = nil, nil
	for _, d := range all {
		switch app := d.Spec.Selector.MatchLabels["app"]; {
		case slices.Contains(operatorApps, app):
			s.operators = append(s.operators, d)
		case slices.Contains(agentApps, app) && d.Namespace == s.namespace:
			s.agents = append(s.agents, d)
		}
	}
	return nil
}

func (s *Stock) readCredential(ctx context.Context) error {
	secret, err := s.secret(ctx, s.secretsIn, ocm.HubSecret)
	switch {
	case err != nil:
		return err
	case secret == nil && s.Klusterlet == nil:
		return errors.New("this cluster has no Klusterlet to take over: " +
			"check --kubeconfig and --context, or join it with a token")
	case secret == nil:
		return fmt.Errorf("there is no Secret %s/%s, so the stock agent has not joined a hub: have it accepted first",
			s.secretsIn, ocm.HubSecret)
	}
	if s.Credential, err = registration.ReadAgentCredential(secret); err != nil {
		return fmt.Errorf("cannot take over Secret %s/%s: %w", s.secretsIn, ocm.HubSecret, err)
	}
	return nil
}

// secret reads a Secret, and returns nil if it does not exist.
func (s *Stock) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret, err := optional(kube.Secrets.On(s.client).In(namespace).Get(ctx, name))
	if err != nil {
		return nil, fmt.Errorf("read Secret %s/%s: %w", namespace, name, err)
	}
	return secret, nil
}

// optional drops a NotFound error from the result of a request.
func optional[T any](obj T, err error) (T, error) {
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return obj, err
}
