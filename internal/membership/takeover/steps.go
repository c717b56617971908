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
	networkPolicies = kube.Type[*networkingv1.NetworkPolicy]{
		Group: networkingv1.GroupName, Version: "v1", Kind: "NetworkPolicy", Resource: "networkpolicies",
	}
	forced = kube.ApplyOptions{FieldManager: "spokelet-takeover", Force: true}
)

// Step is one change to the cluster. Each is idempotent, and a takeover that stops after any of them can be resumed.
type Step struct {
	// What describes the change, in the imperative.
	What string
	do   func(context.Context) error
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

// Run carries out the Steps, and calls onStep before each.
func (s *Stock) Run(ctx context.Context, onStep func(Step)) error {
	for _, step := range s.Steps() {
		onStep(step)
		if err := step.do(ctx); err != nil {
			return fmt.Errorf("%s: %w; run this again to carry on", step.What, err)
		}
	}
	return nil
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
	scaleToZero := json.RawMessage(`{"spec":{"replicas":0}}`)
	_, err := optional(deployments.On(s.client).In(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, scaleToZero))
	if err != nil {
		return err
	}
	return install.AwaitNoPods(ctx, s.client, d.Namespace, metav1.FormatLabelSelector(d.Spec.Selector))
}

// backUp saves the Klusterlet in a ConfigMap. It reads it as unstructured, to keep the fields of newer OCM versions.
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
	backup := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: Backup},
		Data:       map[string]string{keyKlusterlet: string(text), keyNamespace: s.namespace},
	}
	configMaps := kube.ConfigMaps.On(s.client).In(ocm.AgentNamespace)
	if _, err = configMaps.CreateWithNamespace(ctx, backup); apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Update(ctx, backup)
	}
	return err
}

func (s *Stock) handOver(ctx context.Context) error {
	return errors.Join(
		s.copySecret(ctx, ocm.HubSecret),
		s.copySecret(ctx, ocm.BootstrapSecret),
		s.markInventories(ctx),
		s.allowEgress(ctx),
	)
}

// copySecret copies a Secret to our agent's namespace. It reads the Secret
// again, because the stock agent may have renewed it before it stopped.
func (s *Stock) copySecret(ctx context.Context, name string) error {
	secret, err := s.secret(ctx, s.namespace, name)
	if err != nil || secret == nil || s.namespace == ocm.AgentNamespace {
		return err
	}
	copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: secret.Data}
	_, _, err = kube.Secrets.On(s.client).In(ocm.AgentNamespace).Apply(ctx, name, copied, forced)
	return err
}

// markInventories annotates those of the Klusterlet's inventories that our agent would not recognise as a stock
// agent's: those that were made for an earlier address of the hub, and those that our agent has written before.
func (s *Stock) markInventories(ctx context.Context) error {
	inventories, hubHash := kube.AppliedManifestWorks.On(s.client), inventory.HubHash(s.Credential.Hub.Host())
	all, err := optional(inventories.List(ctx, kube.Selector{}))
	for _, stored := range all {
		obvious := stored.Spec.HubHash == hubHash && !inventory.HasRecord(stored)
		if err == nil && !obvious && stored.Spec.AgentID == string(s.Klusterlet.UID) {
			var mark metav1.PartialObjectMetadata
			mark.Annotations = map[string]string{v1alpha1.AnnotationFromStock: hubHash}
			_, err = optional(inventories.Patch(ctx, stored.Name, types.MergePatchType, mark))
		}
	}
	return err
}

// allowEgress adds a NetworkPolicy for our pods, if stock OCM's default-deny-all would block their traffic.
func (s *Stock) allowEgress(ctx context.Context) error {
	policies := networkPolicies.On(s.client).In(ocm.AgentNamespace)
	if closed, err := optional(policies.Get(ctx, "default-deny-all")); closed == nil {
		return err
	}
	policy := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "spokelet", Labels: install.AgentLabels()},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: install.AgentLabels()},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress:      []networkingv1.NetworkPolicyEgressRule{{}},
		},
	}
	_, _, err := policies.Apply(ctx, policy.Name, policy, forced)
	return err
}

// deleteKlusterlet deletes the Klusterlet without letting it become terminating, which would make an operator
// delete the agent's namespaces. It removes the finalizer, and deletes exactly the resourceVersion that results.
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
		return errors.New("a klusterlet operator still runs, and keeps changing it: " +
			"stop that operator, and whatever starts it again")
	case apierrors.IsNotFound(err):
		return nil
	}
	return err
}

// removeAgents deletes the stock agents' Leases and Deployments. It lists
// the Deployments again, in case an operator has restored them meanwhile.
func (s *Stock) removeAgents(ctx context.Context) error {
	if err := s.findDeployments(ctx); err != nil {
		return err
	}
	for _, d := range s.agents {
		if err := s.stop(ctx, d); err != nil {
			return err
		}
	}
	// Our agent uses the same Leases, and would have to wait for them to expire. They are deleted
	// first, because only the Deployments tell a later run that the Leases are still the stock agent's.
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
