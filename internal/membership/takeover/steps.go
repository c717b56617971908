package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/inventory"
)

var (
	networkPolicies = kube.Type[*networkingv1.NetworkPolicy]{Group: networkingv1.GroupName, Version: "v1", Kind: "NetworkPolicy", Resource: "networkpolicies"}
	forced          = kube.ApplyOptions{FieldManager: "spokelet-takeover", Force: true}
)

// Step is one change. Each can be repeated, and Find picks up after any of them.
type Step struct {
	What string
	Do   func(context.Context) error
}

// Steps returns what is left to do before our agent may start, in order.
func (s *Stock) Steps() (steps []Step) {
	if s.Klusterlet != nil {
		// The operator goes first, or it would restore the agents.
		steps = append(s.stopping("operator", s.operators), s.stopping("agent", s.agents)...)
		steps = append(steps,
			Step{fmt.Sprintf("save the Klusterlet in ConfigMap %s/%s", ocm.AgentNamespace, Backup), s.backUp},
			Step{"hand over the hub credential and the AppliedManifestWorks", s.handOver},
			Step{fmt.Sprintf("remove the finalizer of Klusterlet %s, and delete it", s.Klusterlet.Name), s.deleteKlusterlet})
	}
	if s.Klusterlet != nil || len(s.agents) > 0 {
		steps = append(steps, Step{"remove the stock agent's Leases and Deployments", s.removeAgents})
	}
	return steps
}

func (s *Stock) stopping(what string, all []*appsv1.Deployment) (steps []Step) {
	for _, d := range all {
		steps = append(steps, Step{
			fmt.Sprintf("scale the stock %s %s/%s to zero, and wait for its pods to go", what, d.Namespace, d.Name),
			func(ctx context.Context) error { return s.stop(ctx, d) },
		})
	}
	return steps
}

func (s *Stock) stop(ctx context.Context, d *appsv1.Deployment) error {
	_, err := optional(deployments.On(s.client).In(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, json.RawMessage(`{"spec":{"replicas":0}}`)))
	if err != nil {
		return err
	}
	return install.AwaitNoPods(ctx, s.client, d.Namespace, metav1.FormatLabelSelector(d.Spec.Selector))
}

// backUp reads the Klusterlet whole, with the fields of any later stock version.
func (s *Stock) backUp(ctx context.Context) error {
	stored, err := kube.As[*unstructured.Unstructured](klusterlets).On(s.client).Get(ctx, s.Klusterlet.Name)
	if err != nil {
		return err
	}
	kept := unstructured.Unstructured{Object: map[string]any{"spec": stored.Object["spec"]}}
	kept.SetGroupVersionKind(stored.GroupVersionKind())
	kept.SetName(stored.GetName())
	kept.SetLabels(stored.GetLabels())
	kept.SetAnnotations(stored.GetAnnotations())
	text, err := yaml.Marshal(kept.Object)
	if err != nil {
		return err
	}
	backup := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Backup}, Data: map[string]string{keyKlusterlet: string(text), keyNamespace: s.namespace}}
	configMaps := kube.ConfigMaps.On(s.client).In(ocm.AgentNamespace)
	if _, err = configMaps.CreateWithNamespace(ctx, backup); apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Update(ctx, backup)
	}
	return err
}

func (s *Stock) handOver(ctx context.Context) error {
	return errors.Join(s.copySecret(ctx, ocm.HubSecret), s.copySecret(ctx, ocm.BootstrapSecret), s.markInventories(ctx), s.allowEgress(ctx))
}

// copySecret reads the Secret again, since the stock agent may have renewed it before it stopped.
func (s *Stock) copySecret(ctx context.Context, name string) error {
	secret, err := s.secret(ctx, s.namespace, name)
	if err != nil || secret == nil || s.namespace == ocm.AgentNamespace {
		return err
	}
	_, _, err = kube.Secrets.On(s.client).In(ocm.AgentNamespace).Apply(ctx, name, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: secret.Data}, forced)
	return err
}

// markInventories points out the Klusterlet's inventories that our agent could
// not tell by itself: those of an earlier hub address, and those that have been ours before.
func (s *Stock) markInventories(ctx context.Context) error {
	inventories, hubHash := kube.AppliedManifestWorks.On(s.client), inventory.HubHash(s.Credential.Hub.Host())
	all, err := optional(inventories.List(ctx, kube.Selector{}))
	for _, stored := range all {
		obvious := stored.Spec.HubHash == hubHash && !inventory.HasRecord(stored)
		if err == nil && !obvious && stored.Spec.AgentID == string(s.Klusterlet.UID) {
			mark := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationFromStock: hubHash}}}
			_, err = optional(inventories.Patch(ctx, stored.Name, types.MergePatchType, mark))
		}
	}
	return err
}

// allowEgress lets our pods past the policy with which stock can close its namespace to all but its own.
func (s *Stock) allowEgress(ctx context.Context) error {
	policies := networkPolicies.On(s.client).In(ocm.AgentNamespace)
	if closed, err := optional(policies.Get(ctx, "default-deny-all")); closed == nil {
		return err
	}
	policy := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "spokelet", Labels: install.AgentLabels()},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: install.AgentLabels()},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}, Egress: []networkingv1.NetworkPolicyEgressRule{{}},
		},
	}
	_, _, err := policies.Apply(ctx, policy.Name, policy, forced)
	return err
}

// deleteKlusterlet never lets it become terminating, which is what makes an
// operator delete the namespaces: only the very version without finalizers is deleted.
func (s *Stock) deleteKlusterlet(ctx context.Context) error {
	api := klusterlets.On(s.client)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		k, err := api.Get(ctx, s.Klusterlet.Name)
		if err != nil {
			return err
		}
		if err := supported(k); err != nil {
			return fmt.Errorf("it %w", err)
		}
		if k, err = api.SetFinalizer(ctx, k, cleanupFinalizer, false); err != nil {
			return err
		}
		return api.DeleteUnchanged(ctx, k)
	})
	switch {
	case apierrors.IsConflict(err):
		return errors.New("a klusterlet operator still runs, and keeps changing it: stop that operator, and whatever starts it again")
	case apierrors.IsNotFound(err):
		return nil
	}
	return err
}

// removeAgents looks for them again, in case an operator has restored them meanwhile.
func (s *Stock) removeAgents(ctx context.Context) error {
	if err := s.findDeployments(ctx); err != nil {
		return err
	}
	for _, d := range s.agents {
		if err := s.stop(ctx, d); err != nil {
			return err
		}
	}
	// Ours have the same names, and would wait these out. They go before the
	// Deployments, by which a later run knows that the Leases are not ours yet.
	for _, name := range []string{ocm.AgentLock, ocm.RegistrationLock, ocm.WorkLock} {
		if _, err := optional(kube.Leases.On(s.client).In(s.namespace).Delete(ctx, name, "")); err != nil {
			return err
		}
	}
	for _, d := range s.agents {
		if _, err := optional(deployments.On(s.client).In(d.Namespace).Delete(ctx, d.Name, d.UID)); err != nil {
			return err
		}
	}
	return nil
}
