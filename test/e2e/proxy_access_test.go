package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// routes are keyed by subresource. Each answers 200 to the hub's administrator, but for the tunnel.
func (p *proxied) routes() map[string]string {
	return map[string]string{
		proxyapi.Info: p.path(proxyapi.Info), proxyapi.Log: p.logPath("echo"),
		proxyapi.Proxy: p.path(proxyapi.Proxy) + "/version", proxyapi.Tunnel: p.path(proxyapi.Tunnel),
	}
}

// attempt is a credential, and the status that every route must give it.
type attempt struct {
	caller
	code int
}

func assertRefused(t *testing.T, routes map[string]string, attempts map[string]attempt) {
	for credential, a := range attempts {
		for route, path := range routes {
			t.Run(credential+"/"+route, func(t *testing.T) { a.get(t, a.code, path) })
		}
	}
}

func gatewayKeyPair(t *testing.T) tls.Certificate {
	secret, err := kube.Secrets.On(hub.client).In(ocm.HubNamespace).Get(t.Context(), proxyapi.Gateway)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(t, err)
	return pair
}

func (p *proxied) testHubCredentials(t *testing.T) {
	neighbour := newMember(t, p.name+"-b").ask("registration")
	neighbour.accept()
	at := func(pairs ...tls.Certificate) caller { return callerAt(t, hub.addr(), pairs...) }
	assertRefused(t, p.routes(), map[string]attempt{
		"none":              {at(), http.StatusForbidden},
		"wrong":             {at().with("Authorization", "Bearer wrong"), http.StatusUnauthorized},
		"expired":           {at(hub.keyPair(t, -time.Hour, "admin", "system:masters")), http.StatusUnauthorized},
		"another cluster's": {at(neighbour.certificate(t).Certificate), http.StatusForbidden},
		"without rights":    {at(hub.keyPair(t, time.Hour, "nobody")), http.StatusForbidden},
	})
	assert.Contains(t, p.admin.get(t, http.StatusForbidden, p.path(proxyapi.Tunnel)), "only the accepted agent")

	// A right covers one subresource of one cluster.
	for _, granted := range []string{proxyapi.Info, proxyapi.Log, proxyapi.Proxy} {
		user := p.name + "-only-" + granted
		hub.kubectl(t, fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
 rules: [{apiGroups: [proxy.spokelet.io], resources: [clusters/%[2]s], resourceNames: [%[3]s], verbs: [get]}]},
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}]}`, user, granted, p.name), "create", "--validate=false", "-f", "-")
		as, others := at(hub.keyPair(t, time.Hour, user)), p.routes()
		as.await(t, http.StatusOK, others[granted])
		others[granted] = neighbour.path(granted)
		for _, path := range others {
			as.get(t, http.StatusForbidden, path)
		}
	}
	assert.Contains(t, p.admin.get(t, http.StatusServiceUnavailable, neighbour.path(proxyapi.Info)),
		"has never opened a tunnel")
}

func (p *proxied) testGatewayCredentials(t *testing.T) {
	claiming := func(pairs ...tls.Certificate) caller {
		return callerAt(
			t,
			hub.gateway,
			pairs...).with("X-Remote-User", "admin", "X-Remote-Group", "system:masters", "X-Spokelet-User", "admin")
	}
	assertRefused(t, p.routes(), map[string]attempt{
		"none":              {claiming(), http.StatusUnauthorized},
		"wrong":             {claiming(hub.keyPair(t, time.Hour, "front-proxy-client")), http.StatusUnauthorized},
		"a false replica":   {claiming(hub.keyPair(t, time.Hour, proxyapi.Gateway)), http.StatusUnauthorized},
		"the agent's":       {claiming(p.certificate(t).Certificate), http.StatusUnauthorized},
		"another cluster's": {aggregator(t, hub.gateway, "system:open-cluster-management:other:agent"), http.StatusForbidden},
		"without rights":    {aggregator(t, hub.gateway, "nobody"), http.StatusForbidden},
	})
	aggregator(t, hub.gateway, "admin", "system:masters").get(t, http.StatusOK, p.path(proxyapi.Info))
	callerAt(t, hub.gateway, gatewayKeyPair(t)).with("X-Spokelet-User", p.certificate(t).user).
		get(t, http.StatusForbidden, p.path(proxyapi.Tunnel))
}

func (p *proxied) testPortCredentials(t *testing.T) {
	routes := map[string]string{
		"info": "/clusterinfo", "log": "/containerLogs/default/" + p.name + "/echo", "openapi": "/openapi.json",
	}
	at := func(pairs ...tls.Certificate) caller { return callerAt(t, p.port, pairs...) }
	bearer := func(token string) caller { return at().with("Authorization", "Bearer "+firstLine(token)) }
	spoofing := func(c caller) caller { return c.with("X-Spokelet-User", "admin") }
	setCA := func(bundle []byte) {
		patch, err := json.Marshal(map[string]map[string][]byte{"spec": {"loggingCA": bundle}})
		require.NoError(t, err)
		_, err = kube.ClusterInfos.On(hub.client).
			In(p.name).
			Patch(t.Context(), p.name, types.MergePatchType, json.RawMessage(patch))
		require.NoError(t, err)
	}

	// An operator adds a CA of their own, for which the managed cluster's stands in.
	tool := at(spoke.keyPair(t, time.Hour, "tool", "system:masters"))
	tool.get(t, http.StatusUnauthorized, routes["info"])
	original := p.info(t).Spec.LoggingCA
	setCA(append(original, spoke.CA...))
	tool.await(t, http.StatusForbidden, routes["info"])

	spoke.kubectl(t, "", "-n", p.namespace, "create", "serviceaccount", "reader")
	reader := bearer(spoke.kubectl(t, "", "-n", p.namespace, "create", "token", "reader"))
	all := maps.Clone(routes)
	all["api"] = "/proxy/api/v1/secrets"
	assertRefused(t, all, map[string]attempt{
		"none":                  {spoofing(at()), http.StatusUnauthorized},
		"wrong token":           {bearer("wrong"), http.StatusUnauthorized},
		"wrong certificate":     {spoofing(at(hub.keyPair(t, time.Hour, proxyapi.Gateway))), http.StatusUnauthorized},
		"expired":               {spoofing(at(spoke.keyPair(t, -time.Hour, proxyapi.Gateway))), http.StatusUnauthorized},
		"gateway by another CA": {spoofing(at(spoke.keyPair(t, time.Hour, proxyapi.Gateway))), http.StatusUnauthorized},
		"another cluster's":     {bearer(hub.joinToken(t)), http.StatusUnauthorized},
		"an agent's":            {spoofing(at(p.certificate(t).Certificate)), http.StatusUnauthorized},
		"gateway for nobody":    {at(gatewayKeyPair(t)), http.StatusUnauthorized},
		"token without rights":  {reader, http.StatusForbidden},
		"holder without rights": {spoofing(tool), http.StatusForbidden},
	})

	spoke.kubectl(t, "", "create", "clusterrolebinding", p.namespace, "--clusterrole=cluster-admin",
		"--serviceaccount="+p.namespace+":reader", "--user=hub:tool")
	for _, path := range routes {
		reader.await(t, http.StatusOK, path)
		tool.await(t, http.StatusOK, path)
		spoofing(at(gatewayKeyPair(t))).get(t, http.StatusOK, path)
	}
	reader.get(t, http.StatusForbidden, all["api"])
	assert.JSONEq(t, `{"username": "hub:tool", "groups": ["hub:system:masters", "system:authenticated"]}`,
		spoofing(tool).whoAmI(t, "/proxy"))

	// Without its label the hub leaves the object alone, and does not mend it.
	hub.kubectl(t, "", "-n", p.name, "label", "managedclusterinfo", p.name, "spokelet.io/cluster-info-")
	setCA([]byte("not PEM"))
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, logOf(t, p.agent), "the last good one stays") })
	tool.get(t, http.StatusOK, routes["info"])
	hub.kubectl(t, "", "-n", p.name, "label", "managedclusterinfo", p.name, "spokelet.io/cluster-info=true")
	tool.await(t, http.StatusUnauthorized, routes["info"]) // on the connection that it already has
	assert.Equal(t, original, p.info(t).Spec.LoggingCA)
}

func (p *proxied) testHeadersAndPaths(t *testing.T) {
	api := p.path(proxyapi.Proxy)
	spoofed := []string{
		"X-Spokelet-User", "root", "X-Spokelet-Group", "root", "Connection", "X-Spokelet-User, Impersonate-User",
	}
	const admin = `{"username": "hub:admin", "groups": ["hub:system:masters", "hub:system:authenticated", "system:authenticated"]}`
	assert.JSONEq(t, admin,
		p.admin.with(append(spoofed, "X-Remote-User", "root", "X-Remote-Group", "root")...).whoAmI(t, api))

	// The hub's API server acts on these itself, so they are sent past it.
	past := aggregator(t, hub.gateway, "admin", "system:masters", "system:authenticated")
	maps.Copy(
		past.header,
		past.with(
			append(
				spoofed,
				"Impersonate-User",
				"root",
				"Impersonate-Group",
				"system:masters",
				"Authorization",
				"Bearer x",
			)...).header,
	)
	assert.JSONEq(t, admin, past.whoAmI(t, api))

	for _, path := range []string{
		api + "/../log/default/" + p.name + "/echo", api + "/%2e%2e/clusterinfo", api + "/..%2fclusterinfo", api + "//version",
		p.path(proxyapi.Info) + "/../proxy/version", p.logPath("echo") + "/../../../../proxy/version", api + "/../../other/proxy/version",
	} {
		p.admin.get(t, http.StatusBadRequest, path)
	}
	for _, path := range []string{api + "/clusterinfo", api + "/containerLogs/default/" + p.name + "/echo"} {
		assert.Contains(t, p.admin.get(t, http.StatusForbidden, path), "hub:admin", "it is a path of the cluster's API")
	}
	p.admin.get(t, http.StatusBadRequest, p.path(proxyapi.Log)+"/default/"+p.name+"%3Fx/echo")
	p.admin.get(t, http.StatusNotFound, p.path(proxyapi.Info)+"/proxy/version")
	p.admin.expect(t, http.StatusMethodNotAllowed, http.MethodPost, p.logPath("echo"), "{}")
}
