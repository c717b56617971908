package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/machine/script"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
	apis "github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// completeOnceSeen makes a manifest Complete as soon as its object exists. The agent never writes a Complete
// manifest's object again.
var completeOnceSeen = []workv1.ConditionRule{{
	Condition: workv1.ManifestComplete, Type: workv1.CelConditionExpressionsType, CelExpressions: []string{"true"},
}}

const joinWorkPrefix = "gce-join-"

func joinWorkName(in *v1alpha1.Instance) string { return joinWorkPrefix + in.NodeName }

func (p *pass) clusterWorks() kube.Resource[*metav1.PartialObjectMetadata] {
	return kube.Metadata(kube.ManifestWorks).On(p.hub.Client).In(p.m.Spec.ClusterName)
}

// prepareJoin delivers a node's kubeadm token to its cluster, and fills in join with the control plane's endpoint.
// It returns what the node is still waiting for, or "".
func (p *pass) prepareJoin(ctx context.Context, join *script.Join) (why string, err error) {
	at, why := p.controlPlane()
	if why != "" {
		return why, nil
	}
	join.Address, join.CAHash = at.address, at.caHash
	in := p.m.Status.Instance
	why = fmt.Sprintf("The cluster has yet to apply the work %s, with this node's token.", joinWorkName(in))
	work := p.works.Get(p.m.Spec.ClusterName, joinWorkName(in))
	if work == nil {
		return why, p.createWork(ctx, joinWorkName(in), joinWork(in, join.Token))
	}
	if work.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkApplied) {
		return why, nil
	}
	return "", nil
}

// joinWork returns a work that creates kubeadm's bootstrap token only once, so that the agent does not recreate it
// after the cluster has removed the expired token. The work also watches for the Node, and is Complete once that
// exists.
func joinWork(in *v1alpha1.Instance, token string) workv1.ManifestWorkSpec {
	id, key, _ := strings.Cut(token, ".")
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kube.Secrets.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		Data: map[string][]byte{
			"token-id": []byte(id), "token-secret": []byte(key),
			"expiration":                     []byte(in.TokenExpires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"), "usage-bootstrap-signing": []byte("true"),
			"auth-extra-groups": []byte("system:bootstrappers:kubeadm:default-node-token"),
		},
	}
	node, config := nodeManifest(in, nil)
	config.UpdateStrategy = &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeReadOnly}
	return workv1.ManifestWorkSpec{
		Workload: workv1.ManifestsTemplate{
			Manifests: []workv1.Manifest{{RawExtension: runtime.RawExtension{Object: secret}}, node},
		},
		ManifestConfigs: []workv1.ManifestConfigOption{config, {
			ResourceIdentifier: workv1.ResourceIdentifier{
				Resource: kube.Secrets.Resource, Namespace: secret.Namespace, Name: secret.Name,
			},
			ConditionRules: completeOnceSeen,
		}},
	}
}

func nodeManifest(in *v1alpha1.Instance, annotations map[string]string) (workv1.Manifest, workv1.ManifestConfigOption) {
	node := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kube.Nodes.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: in.NodeName, Annotations: annotations},
	}
	return workv1.Manifest{RawExtension: runtime.RawExtension{Object: node}}, workv1.ManifestConfigOption{
		ResourceIdentifier: workv1.ResourceIdentifier{Resource: kube.Nodes.Resource, Name: in.NodeName},
		ConditionRules:     completeOnceSeen,
	}
}

// removeNode creates a work that adopts the Node and expires immediately, so that the agent prunes the Node. It does
// not wait for that. An offline cluster therefore blocks nothing, and deletes the Node when it reconnects.
func (p *pass) removeNode(ctx context.Context) error {
	if p.clusterGone() {
		return nil
	}
	in := p.m.Status.Instance
	node, config := nodeManifest(in, map[string]string{apis.AnnotationDeleteAdopted: "true"})
	err := p.createWork(ctx, "gce-remove-"+in.NodeName, workv1.ManifestWorkSpec{
		Workload:        workv1.ManifestsTemplate{Manifests: []workv1.Manifest{node}},
		ManifestConfigs: []workv1.ManifestConfigOption{config},
		DeleteOption: &workv1.DeleteOption{
			PropagationPolicy: workv1.DeletePropagationPolicyTypeForeground, TTLSecondsAfterFinished: new(int64(0)),
		},
	})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return ignoreNotFound(err)
}

func (p *pass) clusterGone() bool {
	cluster := p.cluster()
	return cluster == nil || cluster.DeletionTimestamp != nil
}

func (p *pass) createWork(ctx context.Context, name string, spec workv1.ManifestWorkSpec) error {
	_, err := kube.ManifestWorks.On(p.hub.Client).In(p.m.Spec.ClusterName).Create(ctx, &workv1.ManifestWork{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelMachine: string(p.m.UID)}},
		Spec:       spec,
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the work %s: %w", name, err)
	}
	return nil
}

// deleteJoinWorks finds the machine's join works by label, because the status records only the latest attempt.
func (p *pass) deleteJoinWorks(ctx context.Context) error {
	works, err := p.clusterWorks().List(ctx, kube.Selector{Labels: v1alpha1.LabelMachine + "=" + string(p.m.UID)})
	for _, work := range works {
		if strings.HasPrefix(work.Name, joinWorkPrefix) {
			err = errors.Join(err, p.deleteWork(ctx, work.Name, p.clusterGone()))
		}
	}
	return err
}

// deleteWork deletes a work that the controller created. force removes its finalizers first, for a cluster that no
// longer has an agent to do so.
func (p *pass) deleteWork(ctx context.Context, name string, force bool) (err error) {
	works := p.clusterWorks()
	if force {
		_, err = works.Patch(ctx, name, types.MergePatchType, json.RawMessage(`{"metadata":{"finalizers":null}}`))
	}
	if err == nil {
		_, err = works.Delete(ctx, name, "")
	}
	return ignoreNotFound(err)
}
