// Package agentchart is the part of an import that renders and applies the agent's chart.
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

// Render returns the agent's objects. The overrides win over the agent's own values.
func Render(ctx context.Context, agent clusterimport.Agent, overrides install.Overrides) (*install.Release, error) {
	release, err := install.Agent(ctx, install.AgentValues{
		Pods:        install.Pods{Image: agent.Image, External: agent.External, Overrides: overrides.Over(agent.Values...)},
		ClusterName: agent.ClusterName,
		Hub:         install.Bootstrap{Server: agent.Hub.Server, CA: agent.Hub.CA, Token: agent.Token},
	})
	if err != nil {
		return nil, err
	}
	for _, obj := range release.Objects {
		if obj.GetKind() == kube.Secrets.Kind && obj.GetName() == ocm.BootstrapSecret {
			err = unstructured.SetNestedField(obj.Object, agent.ClusterName, "metadata", "annotations", clusterimport.AnnotationClusterName)
		}
	}
	return release, err
}

// Serve is clusterimport.Task. Its errors are fit for a ClusterImport's status.
func Serve(ctx context.Context, order clusterimport.Order) (done struct{}, err error) {
	cluster, err := clusterimport.Connect(order.Kubeconfig)
	if err != nil {
		return done, err
	}
	defer cluster.Reconnect()
	release, err := Render(ctx, order.Agent, install.Overrides{})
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
