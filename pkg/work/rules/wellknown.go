package rules

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

const (
	kindDaemonSet  = "apps/v1 DaemonSet"
	kindDeployment = "apps/v1 Deployment"
	kindJob        = "batch/v1 Job"
	kindPod        = "v1 Pod"
	kindSecret     = "v1 Secret"
)

func kindOf(obj *unstructured.Unstructured) string {
	return obj.GetAPIVersion() + " " + obj.GetKind()
}

func wellKnownStatus(obj *unstructured.Unstructured) ([]workv1.JsonPath, error) {
	switch kindOf(obj) {
	case kindDeployment:
		return []workv1.JsonPath{
			{Name: "ReadyReplicas", Path: ".status.readyReplicas"},
			{Name: "Replicas", Path: ".status.replicas"},
			{Name: "AvailableReplicas", Path: ".status.availableReplicas"},
		}, nil
	case kindDaemonSet:
		return []workv1.JsonPath{
			{Name: "NumberReady", Path: ".status.numberReady"},
			{Name: "DesiredNumberScheduled", Path: ".status.desiredNumberScheduled"},
			{Name: "NumberAvailable", Path: ".status.numberAvailable"},
		}, nil
	case kindJob:
		return []workv1.JsonPath{
			{Name: "JobComplete", Path: `.status.conditions[?(@.type=="Complete")].status`},
			{Name: "JobSucceeded", Path: ".status.succeeded"},
		}, nil
	case kindPod:
		return []workv1.JsonPath{
			{Name: "PodReady", Path: `.status.conditions[?(@.type=="Ready")].status`},
			{Name: "PodPhase", Path: ".status.phase"},
		}, nil
	}
	return nil, fmt.Errorf("WellKnownStatus covers Deployment, DaemonSet, Job and Pod; use a JSONPaths rule for %s",
		kindOf(obj))
}

// verdict is what a rule says about an object, with its default message.
type verdict struct {
	holds   bool
	message string
}

// wellKnownCondition reports false when the kind has no such condition. It is
// plain Go so that an agent with no CEL rule never builds a CEL environment.
func wellKnownCondition(obj *unstructured.Unstructured, condition string) (verdict, bool) {
	if condition != workv1.ManifestComplete {
		return verdict{}, false
	}
	status, _ := obj.Object["status"].(map[string]any)
	switch kindOf(obj) {
	case kindJob:
		conditions, _ := status["conditions"].([]any)
		if slices.ContainsFunc(conditions, endsJob) {
			return verdict{true, "Job is finished"}, true
		}
		return verdict{false, "Job is not finished"}, true
	case kindPod:
		phase, _ := status["phase"].(string)
		return verdict{phase == "Succeeded" || phase == "Failed", "Pod is in phase " + cmp.Or(phase, "Unknown")}, true
	}
	return verdict{}, false
}

func endsJob(condition any) bool {
	fields, _ := condition.(map[string]any)
	return (fields["type"] == "Complete" || fields["type"] == "Failed") && fields["status"] == "True"
}
