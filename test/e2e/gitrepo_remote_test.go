package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/test/chartserver"
	"github.com/spokelet/spokelet/test/sshgitserver"
)

func TestSSHAndPrivateCharts(t *testing.T) {
	t.Parallel()
	o, m := newOrderRig(t, hub), joinedMember(t)
	published := chartserver.Publish(t, map[string]string{
		"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  version: " +
			"{{ .Chart.Version }}\n",
	}, "1.0.0", "1.1.0", "2.0.0")
	charts := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "reader" || password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		published.ServeHTTP(w, r)
	}))
	t.Cleanup(charts.Close)
	host := charts.Listener.Addr().String()
	o.commit(map[string]string{
		"url/fleet.yaml":   "helm: {chart: 'https://" + host + "/charts/app-1.0.0.tgz'}",
		"index/fleet.yaml": "helm: {repo: 'https://" + host + "/charts', chart: app, version: ^1}",
		"oci/fleet.yaml":   "helm: {chart: 'oci://" + host + "/team/app', version: 2.0.0}",
	})
	git := sshgitserver.Start(t, o.git, true)

	secrets := kube.Secrets.On(hub.client).In(ocm.HubNamespace)
	store := func(hostKey ssh.PublicKey, password string) {
		for name, data := range map[string]map[string]string{
			"$N-git":  {"ssh-privatekey": git.PrivateKey, "known_hosts": knownhosts.Line([]string{git.Address}, hostKey)},
			"$N-helm": {"username": "reader", "password": password, "cacerts": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: charts.Certificate().Raw}))},
		} {
			secret := &corev1.Secret{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: o.fill(name)},
				StringData: data,
			}
			_, _, err := secrets.Apply(t.Context(), secret.Name, secret, kube.ApplyOptions{FieldManager: "test", Force: true})
			require.NoError(t, err)
		}
	}
	stranger, _ := sshgitserver.NewKey(t, "")
	store(stranger.PublicKey(), "hunter2")
	o.run("repo add $N ssh://git@"+git.Address+"/$N --cluster $N --secret $N-git --helm-secret $N-helm --helm-url-regex",
		"(https|oci)://"+regexp.QuoteMeta(host)+"/")
	o.await(v1alpha1.ReasonFetchFailed, "differs from the one in known_hosts")

	store(git.HostKey, "hunter2")
	status := o.await(v1alpha1.ReasonBadContent, "index/fleet.yaml:1", "check the credentials for charts")
	assert.NotContains(t, status.Conditions[0].Message, "hunter2")
	assert.Nil(t, o.work(t, m, "$N-url"))

	store(git.HostKey, "sesame")
	o.run("repo sync $N --wait")
	assert.Equal(
		t,
		"1.0.0 1.1.0 2.0.0",
		spoke.kubectl(
			t,
			"",
			o.args("get configmap $N-url $N-index $N-oci -n default -o jsonpath={.items[*].data.version}")...),
	)
}
