package addon

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

var agent = auth.Identity{Cluster: "east", Agent: "one"}

func parse(t *testing.T, fields string) *addOn {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	require.NoError(t, err)
	a := &addOn{}
	a.Name = "logs"
	require.NoError(t, kube.Unmarshal(body, a))
	return a
}

func TestBothVersionsWishForTheSame(t *testing.T) {
	const own, kubeSigner = "system:open-cluster-management:cluster:east:addon:logs", "kubernetes.io/kube-apiserver-client"
	want := map[objectKey]desiredCredential{
		{"ns", "logs-hub-kubeconfig"}: {
			"logs", driverCSR, kubeSigner, subject{User: own + ":agent:logs", Groups: []string{own}},
		},
		{"ns", "logs-a.io-b-client-cert"}: {"logs", "", "a.io/b", subject{User: own + ":agent:logs", Units: []string{"u"}}},
	}
	for _, fields := range []string{
		`status: {namespace: ns, registrations: [{type: kubeClient}, {type: kubeClient, kubeClient: {subject: {user: second}}}, {type: customSigner},
			{type: customSigner, customSigner: {signerName: a.io/b, subject: {organizationUnits: [u]}}}, {type: later}]}`,
		`spec: {installNamespace: ns}, status: {registrations: [{signerName: ` + kubeSigner + `}, {signerName: a.io/b, subject: {organizationUnit: [u]}}]}`,
	} {
		got, err := parse(t, fields).desiredCredentials(agent)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestRefusedWishes(t *testing.T) {
	for fields, invalid := range map[string]string{
		`metadata: {name: bootstrap}, status: {registrations: [{type: kubeClient}]}`:                                      "the agent's own",
		`status: {namespace: ../x, registrations: [{type: kubeClient}]}`:                                                  "no namespace's name",
		`status: {registrations: [{signerName: a.io/` + strings.Repeat("x", 250) + `}]}`:                                  "cannot be a Secret's name",
		`status: {registrations: [` + strings.Repeat("{type: kubeClient},", 17) + `]}`:                                    "at most 16",
		`status: {registrations: [{signerName: a.io/b, subject: {user: "` + agent.Group() + `:other"}}]}`:                 "a subject of its own",
		`status: {registrations: [{type: kubeClient, kubeClient: {subject: {groups: ["` + agent.Group() + `"]}}}]}`:       "a subject of its own",
		`status: {registrations: [{type: kubeClient, kubeClient: {subject: {groups: [a, "` + auth.AgentsGroup + `"]}}}]}`: "a subject of its own",
	} {
		_, err := parse(t, fields).desiredCredentials(agent)
		assert.ErrorContains(t, err, invalid)
	}
}

func tokenOf(payload string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".c2ln"
}

func TestOwnership(t *testing.T) {
	certificate := func(host string) string {
		certPEM, _, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		require.NoError(t, err)
		return string(certPEM)
	}
	ours, theirs, nameless := certificate("logs."+group), certificate("other."+group), certificate("127.0.0.1")
	token := tokenOf(`{"sub": "system:serviceaccount:east:logs-agent"}`)
	type data = map[string]string
	for name, test := range map[string]struct {
		owner string
		data  data
		want  bool
	}{
		"marked":                     {"logs", nil, true},
		"marked for another":         {"other", data{"tls.crt": ours}, false},
		"stock certificate":          {"", data{"tls.crt": ours}, true},
		"another add-on's":           {"", data{"tls.crt": theirs, "cluster-name": "east"}, false},
		"stock, with no DNS name":    {"", data{"tls.crt": nameless, "cluster-name": "east"}, true},
		"a stranger's certificate":   {"", data{"tls.crt": nameless}, false},
		"a copy of the agent's":      {"", data{"tls.crt": nameless, "cluster-name": "east", "agent-name": "one"}, false},
		"stock token":                {"", data{"token": token, "cluster-name": "east"}, true},
		"another account's token":    {"", data{"token": tokenOf(`{"sub": "x"}`), "cluster-name": "east"}, false},
		"another cluster's on a hub": {"", data{"token": token, "cluster-name": "west"}, false},
		"empty":                      {"", nil, false},
	} {
		secret := &corev1.Secret{Data: map[string][]byte{}}
		for key, value := range test.data {
			secret.Data[key] = []byte(value)
		}
		if test.owner != "" {
			secret.Annotations = map[string]string{annotationAddOn: test.owner}
		}
		assert.Equal(t, test.want, desiredCredential{addOn: "logs"}.owns(secret, "east"), name)
	}
}

func TestTokenTerm(t *testing.T) {
	secret := &corev1.Secret{
		Data: map[string][]byte{
			keyToken: []byte(tokenOf(`{"iat": 1000, "exp": 2000, "kubernetes.io": {"serviceaccount": {"uid": "u1"}}}`)),
		},
	}
	ready := func(uid string) *addOn {
		return parse(t, fmt.Sprintf(`status: {conditions: [{type: %s, status: "True", message: %s}]}`, conditionAccount, uid))
	}
	good := validity{due: time.Unix(1800, 0), expiry: time.Unix(2000, 0)}
	assert.Equal(t, good, (&credential{}).tokenValidity(secret, ready("u1")))
	assert.Equal(t, good, (&credential{}).tokenValidity(secret, parse(t, "")))
	assert.Zero(t, (&credential{}).tokenValidity(secret, ready("u2")))
	assert.Equal(t, good, (&credential{accountMessage: "u2"}).tokenValidity(secret, ready("u2")), "the condition lags")
}
