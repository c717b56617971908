package importcontroller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

const clusterInfo = "cluster-info"

// agentFor describes the agent to install. What the ClusterImport's spec leaves out comes
// from the hub's import settings, and what those leave out from the ConfigMaps in kube-public.
func agentFor(
	ctx context.Context, hub *kube.Client, imp *v1alpha1.ClusterImport,
) (agent clusterimport.Agent, err error) {
	settings, err := clusterimport.ReadSettings(ctx, hub)
	if err != nil {
		return agent, err
	}
	agent = settings.Agent(clusterimport.ClusterName(imp), imp.Spec.Image, imp.Spec.External)
	if agent.Image == "" && !agent.External {
		return agent, errors.New("the agent has no image: " +
			"set spec.image or spec.external, or import.image in the hub's values")
	}
	if imp.Spec.Values != nil {
		agent.Values = append(agent.Values, imp.Spec.Values.Raw)
	}
	if agent.Hub.Server == "" && settings.ExternalHub {
		agent.Hub.Server = hub.Host()
	}
	public := map[string]*corev1.ConfigMap{}
	for _, name := range []string{clusterInfo, v1alpha1.HubCAConfigMap, v1alpha1.RootCAConfigMap} {
		public[name], err = kube.ConfigMaps.On(hub).In(metav1.NamespacePublic).Get(ctx, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return agent, fmt.Errorf("read the hub's ConfigMap %s/%s: %w", metav1.NamespacePublic, name, err)
		}
	}
	agent.Hub, err = published(agent.Hub, public)
	return agent, err
}

// published fills the gaps in an address from the ConfigMaps of kube-public.
func published(
	address clusterimport.Address, public map[string]*corev1.ConfigMap,
) (_ clusterimport.Address, err error) {
	if info := public[clusterInfo]; address.Server == "" && info != nil {
		if config, err := clientcmd.Load([]byte(info.Data[ocm.KeyKubeconfig])); err == nil && len(config.Clusters) == 1 {
			for _, cluster := range config.Clusters {
				address.Server = cluster.Server
			}
		}
	}
	if address.Server == "" {
		return address, errors.New("the hub does not know its address, since kube-public/cluster-info has none: " +
			"set import.hubAPIServer in the hub's values")
	}
	cas, _ := auth.PublishedCAs(func(name string) *corev1.ConfigMap { return public[name] })
	if len(address.CA) > 0 {
		// Keep only the certificates, so that a key stored beside them is never passed on.
		if cas, err = cert.ParseCertsPEM(address.CA); err != nil {
			return address, errors.New("import.caData in the hub's values holds no PEM certificate: " +
				"give the hub's CA, as base64")
		}
	}
	address.CA, err = cert.EncodeCertificates(cas...)
	return address, err
}
