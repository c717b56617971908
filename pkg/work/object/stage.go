package object

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Stage orders the objects of a work. The objects of one stage are applied
// together, after those of all earlier stages. Pruning goes the other way.
type Stage int

// The stages, in the order of applying.
const (
	// StageScopes has Namespaces and CRDs, without which other objects cannot exist.
	StageScopes Stage = iota
	// StagePrerequisites has what workloads refer to, such as roles, ConfigMaps and Services.
	StagePrerequisites
	// StageBindings follows the roles, because binding a missing role takes extra rights.
	StageBindings
	StageWorkloads
	// StageExtensions has webhooks and APIServices, which need their workloads to answer.
	StageExtensions
	// StageCustom has all other kinds, which are mostly custom resources.
	StageCustom
	// Stages is the number of stages.
	Stages
)

// StageOf returns the stage of a kind.
func StageOf(kind schema.GroupKind) Stage {
	switch kind.Group {
	case CRDGroup:
		return StageScopes
	case "":
		switch kind.Kind {
		case "Namespace":
			return StageScopes
		case "Pod", "ReplicationController":
			return StageWorkloads
		}
		return StagePrerequisites
	case "rbac.authorization.k8s.io":
		if strings.HasSuffix(kind.Kind, "Binding") {
			return StageBindings
		}
		return StagePrerequisites
	case "scheduling.k8s.io", "storage.k8s.io", "node.k8s.io", "networking.k8s.io", "policy":
		return StagePrerequisites
	case "apps", "batch", "autoscaling":
		return StageWorkloads
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return StageExtensions
	}
	return StageCustom
}
