// Package clusterimport joins a cluster to a hub for someone who has the cluster's kubeconfig. It checks
// both sides, creates a join token for the cluster's name, and has the agent installed with that token.
// `spokectl import` and the hub's import controller share it; package agentchart does the installation.
//
// An import has at most one join token, however often it is retried, and a failed installation revokes it.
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
	// AnnotationClusterName records on the bootstrap Secret the name under which the cluster
	// was imported. A second import can then read that name before the agent has ever run.
	AnnotationClusterName = "spokelet.io/imported-as"

	// stepTimeout bounds each of the steps before the installation.
	stepTimeout = 10 * time.Second
)

// Imports is the resource ClusterImport.
var Imports = kube.Type[*v1alpha1.ClusterImport]{
	Group: v1alpha1.Group, Version: "v1alpha1", Kind: "ClusterImport", Resource: "clusterimports",
}

// Task installs the agent in a spokelet-task process, on behalf of the hub.
var Task = task.Kind[TaskInput, struct{}]{Name: "import"}

// TaskInput is the input of Task.
type TaskInput struct {
	Kubeconfig []byte `json:"kubeconfig"`
	Agent      Agent  `json:"agent"`
}

// Agent is the agent that is to be installed.
type Agent struct {
	ClusterName string  `json:"clusterName"`
	Hub         Address `json:"hub"`
	// Token is the join token, which Run fills in.
	Token    string `json:"token"`
	Image    string `json:"image"`
	External bool   `json:"external"`
	// Values are documents of values for the agent's chart. A later one wins.
	Values []json.RawMessage `json:"values"`
}

// Import is the import of one cluster into a hub.
type Import struct {
	Hub, Cluster *kube.Client
	Agent        Agent
	Labels       map[string]string
	// TokenID is the same for each attempt, so that a retry replaces the join token instead of adding one.
	TokenID string
}

// TokenID derives the ID of an import's join token from a key that identifies the import.
func TokenID(key string) string {
	sum := sha256.Sum256([]byte(key))
	return "import-" + hex.EncodeToString(sum[:8])
}

// Probe checks that a cluster is reachable. It returns the UID of kube-system, which identifies the cluster.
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

// Run creates the join token and calls install. Call it only after Check has passed.
// It returns the token's record, or revokes the token if the installation fails.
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

// Revoke revokes an import's join token, if it has one.
func Revoke(ctx context.Context, hub *kube.Client, id string) error {
	if err := jointoken.Revoke(ctx, hub, id); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("revoke token %s: %w", id, err)
	}
	return nil
}
