package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"
)

// maxWorkBytes is what a stock hub allows, and leaves room for status in etcd.
const maxWorkBytes = 512000

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// clusterScoped lists, by group, the built-in kinds that have no namespace.
// The hub cannot ask the managed cluster.
var clusterScoped = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	crdKind.Group:                  {crdKind.Kind},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "DeviceTaintRule", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
	"storagemigration.k8s.io":      {"StorageVersionMigration"},
}

// workload turns objects into a work's manifests, giving each the namespace
// that kubectl would. namespace is that of -n, if it was given.
func workload(objects []*unstructured.Unstructured, namespace string) ([]workv1.Manifest, error) {
	if len(objects) == 0 {
		return nil, errors.New("the input holds no Kubernetes object: check -f; to remove a work, use `spokectl delete work`")
	}
	custom := customClusterScoped(objects)
	seen := sets.New[string]()
	var manifests []workv1.Manifest
	size := 0
	for _, obj := range objects {
		kind := obj.GroupVersionKind().GroupKind()
		switch own := obj.GetNamespace(); {
		case custom.Has(kind), slices.Contains(clusterScoped[kind.Group], kind.Kind):
			obj.SetNamespace("")
		case own != "" && namespace != "" && own != namespace:
			return nil, fmt.Errorf("%s is in namespace %q, but -n says %q: drop -n, or change the manifest",
				objectName(kind.Kind, "", obj.GetName()), own, namespace)
		default:
			obj.SetNamespace(cmp.Or(own, namespace, "default"))
		}
		id := objectName(kind.String(), obj.GetNamespace(), obj.GetName())
		if seen.Has(id) {
			return nil, fmt.Errorf("%s is in the input twice: remove one", id)
		}
		seen.Insert(id)
		raw, err := json.Marshal(obj.Object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		size += len(raw)
		manifests = append(manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
	}
	if size > maxWorkBytes {
		return nil, fmt.Errorf("the manifests take %d bytes, and a work holds at most %d: split them over several works", size, maxWorkBytes)
	}
	return manifests, nil
}

// customClusterScoped returns the cluster-scoped kinds that CRDs among objects define.
func customClusterScoped(objects []*unstructured.Unstructured) sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for _, obj := range objects {
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedString(obj.Object, path...)
			return value
		}
		if obj.GroupVersionKind().GroupKind() == crdKind && field("spec", "scope") == "Cluster" {
			kinds.Insert(schema.GroupKind{Group: field("spec", "group"), Kind: field("spec", "names", "kind")})
		}
	}
	return kinds
}

func objectName(kind, namespace, name string) string {
	return printable(kind + " " + strings.TrimPrefix(namespace+"/"+name, "/"))
}
