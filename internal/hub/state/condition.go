package state

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/clusterstate"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
)

// SetCondition writes one condition of a cluster, if it differs, and returns the cluster.
//
// The patch holds only that condition. The agent writes the rest of the status, and can store values there that the
// API server would reject after the hub had decoded and encoded them again.
func (h *Hub) SetCondition(
	ctx context.Context, cluster *clusterv1.ManagedCluster, condition metav1.Condition,
) (*clusterv1.ManagedCluster, error) {
	conditions := slices.Clone(cluster.Status.Conditions)
	if !meta.SetStatusCondition(&conditions, condition) {
		return cluster, nil
	}
	api := kube.ManagedClusters.On(h.Client)
	var next *clusterv1.ManagedCluster
	var err error
	if len(cluster.Status.Conditions) == 0 {
		next, err = api.Patch(ctx, cluster.Name, types.MergePatchType, firstConditions(cluster, conditions), "status")
	} else {
		patch := oneCondition(cluster, conditions, condition.Type)
		next, err = api.Patch(ctx, cluster.Name, types.JSONPatchType, patch, "status")
	}
	if err != nil {
		return nil, fmt.Errorf("set condition %s: %w", condition.Type, err)
	}
	h.Log.Info(condition.Message, zap.String("cluster", cluster.Name))
	return next, nil
}

// conditionsPatch is a merge patch that replaces all of a cluster's conditions, provided that its resource version
// is unchanged.
type conditionsPatch struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// firstConditions returns the patch for a cluster that has no conditions, or whose conditions cannot be decoded. The
// patch overwrites undecodable conditions, so it adds one that says what was wrong with them.
func firstConditions(cluster *clusterv1.ManagedCluster, conditions []metav1.Condition) conditionsPatch {
	if field := undecodable.Of(cluster); field != nil {
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionUnknown,
			Reason: clusterstate.ConditionReasonUndecodable, Message: field.Error(),
		})
	}
	patch := conditionsPatch{Metadata: metav1.ObjectMeta{ResourceVersion: cluster.ResourceVersion}}
	patch.Status.Conditions = conditions
	return patch
}

// oneCondition returns a JSON patch that writes only the condition of the given type.
func oneCondition(cluster *clusterv1.ManagedCluster, conditions []metav1.Condition, kind string) []kube.Operation {
	i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Type == kind })
	condition := conditions[i]
	// A condition whose status is unchanged keeps its transition time. The agent may have written that time, so replace
	// one that the API server would reject.
	if at := condition.LastTransitionTime; at.Unix() <= 0 || at.UTC().Year() > 9999 {
		condition.LastTransitionTime = metav1.Now()
	}
	operation := kube.Operation{Op: "replace", Path: "/status/conditions/" + strconv.Itoa(i), Value: condition}
	if i == len(cluster.Status.Conditions) {
		operation.Op = "add"
	}
	return append(kube.AtVersion(cluster.ResourceVersion), operation)
}
