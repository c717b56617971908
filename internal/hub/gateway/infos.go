package gateway

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
)

var clusterInfos = kube.As[*info](kube.ClusterInfos)

// info is a ManagedClusterInfo without the facts, which are most of its size.
type info struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   infov1beta1.Spec     `json:"spec"`
	Status infov1beta1.Endpoint `json:"status,omitzero"`
}

// ensureInfo gives an accepted cluster its ManagedClusterInfo, with the gateway's CA.
func (g *gateway) ensureInfo(ctx context.Context, name string) (time.Duration, error) {
	cluster, own, stored := g.clusters.Get("", name), g.own.Load(), g.infos.Get(name, name)
	// The hub sets this condition after it has created the cluster's namespace, in which the object goes.
	if own == nil || !accepted(cluster) ||
		!meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted) {
		return 0, nil
	}
	want := &info{}
	var current []byte
	if stored != nil {
		current = stored.Spec.LoggingCA
	}
	bundle, err := withCA(current, own.ca.Leaf)
	if err != nil {
		return 0, err
	}
	want.Spec.LoggingCA = bundle
	switch api := clusterInfos.On(g.client).In(name); {
	case stored == nil:
		want.Name, want.OwnerReferences = name, ownedBy(cluster)
		want.Labels = map[string]string{infov1beta1.Label: "true"}
		stored, err = api.Create(ctx, want)
	case stored.Labels[infov1beta1.Label] == "" || bytes.Equal(bundle, current):
		return 0, nil
	default:
		want.ResourceVersion = stored.ResourceVersion
		stored, err = api.Patch(ctx, name, types.MergePatchType, want)
	}
	if err != nil {
		return 0, fmt.Errorf("write ManagedClusterInfo: %w", err)
	}
	g.infos.Store(stored)
	return 0, nil
}

// withCA returns the bundle with ca in place of its earlier versions. It keeps the CAs that an operator has added.
func withCA(bundle []byte, ca *x509.Certificate) ([]byte, error) {
	others, _ := cert.ParseCertsPEM(bundle) // a bundle that does not parse is replaced
	others = slices.DeleteFunc(others, func(c *x509.Certificate) bool {
		return bytes.Equal(c.RawSubject, ca.RawSubject)
	})
	return cert.EncodeCertificates(append([]*x509.Certificate{ca}, others...)...)
}
