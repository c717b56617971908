package render

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	claimKind     = schema.GroupKind{Kind: "PersistentVolumeClaim"}
)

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

// irregular has the plurals of well-known kinds that follow no rule.
var irregular = map[schema.GroupKind]string{
	{Kind: "Endpoints"}: "endpoints",
	{Group: "k8s.cni.cncf.io", Kind: "NetworkAttachmentDefinition"}:      "network-attachment-definitions",
	{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}: "securitycontextconstraints",
}

// definitions has the CRDs of one input, by the kind that each defines.
type definitions map[schema.GroupKind]*unstructured.Unstructured

func definitionsIn(objects []*unstructured.Unstructured) definitions {
	found := definitions{}
	for _, obj := range objects {
		if kindOf(obj) == crdKind {
			found[schema.GroupKind{Group: text(obj, "spec", "group"), Kind: text(obj, "spec", "names", "kind")}] = obj
		}
	}
	return found
}

func (d definitions) namespaced(kind schema.GroupKind) bool {
	if crd := d[kind]; crd != nil {
		return text(crd, "spec", "scope") != "Cluster"
	}
	return !slices.Contains(clusterScoped[kind.Group], kind.Kind)
}

func (d definitions) resource(kind schema.GroupKind) string {
	if crd := d[kind]; crd != nil && text(crd, "spec", "names", "plural") != "" {
		return text(crd, "spec", "names", "plural")
	}
	if plural, ok := irregular[kind]; ok {
		return plural
	}
	// apimachinery's guess makes "gatewaies" of Gateway.
	name := strings.ToLower(kind.Kind)
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case ends("s", "x", "z", "ch", "sh"):
		return name + "es"
	case ends("y") && !ends("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}

func kindOf(obj *unstructured.Unstructured) schema.GroupKind {
	return obj.GroupVersionKind().GroupKind()
}

func text(obj *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(obj.Object, path...)
	return value
}

func annotation(obj *unstructured.Unstructured, name string) string {
	return text(obj, "metadata", "annotations", name)
}
