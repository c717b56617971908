// Package agentchart renders and applies the agent's chart for an import. It is separate from
// package clusterimport because it links Helm, which the hub must not: the hub runs it in spokelet-task.
package agentchart

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/membership/install"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// Render returns the agent's objects. The overrides win over agent.Values.
func Render(ctx context.Context, agent clusterimport.Agent, overrides install.Overrides) (*install.Release, error) {
	overrides = overrides.WithDefaults(agent.Values...)
	release, err := install.Agent(ctx, install.AgentValues{
		Pods:        install.Pods{Image: agent.Image, External: agent.External, Overrides: overrides},
		ClusterName: agent.ClusterName,
		Hub:         install.Bootstrap{Server: agent.Hub.Server, CA: agent.Hub.CA, Token: agent.Token},
	})
	if err != nil {
		return nil, err
	}
	for _, obj := range release.Objects {
		if obj.GetKind() == kube.Secrets.Kind && obj.GetName() == ocm.BootstrapSecret {
			err = unstructured.SetNestedField(obj.Object, agent.ClusterName,
				"metadata", "annotations", clusterimport.AnnotationClusterName)
		}
	}
	return release, err
}

// Serve implements clusterimport.Task. Its errors quote nothing from the cluster's
// responses, so they are safe to show in the status of a ClusterImport.
func Serve(ctx context.Context, input clusterimport.TaskInput) (done struct{}, err error) {
	cluster, err := clusterimport.Connect(input.Kubeconfig)
	if err != nil {
		return done, err
	}
	defer cluster.Reconnect()
	release, err := Render(ctx, input.Agent, install.Overrides{})
	if err != nil {
		return done, err
	}
	_, err = release.Apply(ctx, cluster)
	if refusal, ok := errors.AsType[install.Refusal](err); ok {
		return done, refusal
	}
	if request, ok := errors.AsType[*install.RequestError](err); ok {
		return done, &clusterimport.ClusterError{Action: request.Action, Err: request.Err}
	}
	if err != nil {
		return done, &clusterimport.ClusterError{Action: "install the agent", Err: err}
	}
	return done, nil
}
