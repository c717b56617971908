// Package clusterimport joins a cluster to a hub from outside: it checks both,
// issues an invitation and has the agent installed. spokectl and the hub's job
// share it. It leaves the chart to package installer, which the hub cannot link.
package clusterimport

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokelet/spokelet/internal/membership/jointoken"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// TokenLife is how long an installed agent has to join.
	TokenLife = time.Hour
	// AnnotationClusterName is, on the bootstrap Secret, the name of a cluster
	// whose agent is installed and may not have run yet.
	AnnotationClusterName = "spokelet.io/imported-as"

	// stepTimeout bounds each of the steps before the installation.
	stepTimeout = 10 * time.Second
)

// Imports is the resource ClusterImport.
var Imports = kube.Type[*v1alpha1.ClusterImport]{Group: v1alpha1.Group, Version: "v1alpha1", Kind: "ClusterImport", Resource: "clusterimports"}

// Task installs the agent for the hub.
var Task = task.Kind[Order, struct{}]{Name: "import"}

// Order is the input of Task.
type Order struct {
	Kubeconfig []byte `json:"kubeconfig"`
	Agent      Agent  `json:"agent"`
}

// Agent is the agent that is to be installed.
type Agent struct {
	ClusterName string  `json:"clusterName"`
	Hub         Address `json:"hub"`
	// Token is filled in by Run.
	Token    string `json:"token"`
	Image    string `json:"image"`
	External bool   `json:"external"`
	// Values are values of its chart. A later one wins.
	Values []json.RawMessage `json:"values"`
}

// Import is one cluster on its way to a hub.
type Import struct {
	Hub, Cluster *kube.Client
	Agent        Agent
	Labels       map[string]string
	// TokenID is the same for each try, so that all of them leave one token.
	TokenID string
}

// TokenID returns the id of the token of the import that key names.
func TokenID(key string) string {
	sum := sha256.Sum256([]byte(key))
	return "import-" + hex.EncodeToString(sum[:8])
}

// Probe reaches a cluster, and returns what tells it from other clusters.
func Probe(ctx context.Context, cluster *kube.Client) (uid string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	namespace, err := kube.Namespaces.On(cluster).Get(ctx, "kube-system")
	if err == nil && (namespace == nil || namespace.UID == "") {
		err = errNoAPIServer
	}
	if err != nil {
		return "", &ClusterError{Action: "reach the cluster", Err: err}
	}
	return string(namespace.UID), nil
}

// Run invites the cluster and calls install, once Check has passed. It returns
// the invitation, which is revoked if the installation fails.
func (i Import) Run(ctx context.Context, install func(context.Context, Agent) error) (*jointoken.Record, error) {
	token, record, err := jointoken.Create(ctx, i.Hub, i.TokenID, i.terms(), TokenLife)
	if err != nil {
		return nil, err
	}
	i.Agent.Token = token
	if err = i.Agent.Hub.verify(ctx, token); err == nil {
		err = install(ctx, i.Agent)
	}
	if err == nil {
		return record, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if failed := Revoke(ctx, i.Hub, i.TokenID); failed != nil {
		return nil, fmt.Errorf("%w; and then failed to %w", err, failed)
	}
	return nil, err
}

func (i Import) terms() jointoken.Terms {
	return jointoken.Terms{ClusterName: i.Agent.ClusterName, Uses: 1, Labels: i.Labels, Note: "import"}
}

// Revoke ends an import's token, if it has one.
func Revoke(ctx context.Context, hub *kube.Client, id string) error {
	if err := jointoken.Revoke(ctx, hub, id); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("revoke token %s: %w", id, err)
	}
	return nil
}
