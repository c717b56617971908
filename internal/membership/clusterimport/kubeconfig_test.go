package clusterimport

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

// hidden stands for all that must stay out of an error.
const hidden = "hunter2"

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
clusters:
- name: c
  cluster: {%s}
users:
- name: u
  user: {%s}
contexts:
- name: x
  context: {cluster: c, user: u}
current-context: x
`, cluster, user)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return kubeconfig(
		fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL, base64.StdEncoding.EncodeToString(ca)),
		"token: "+hidden)
}

func probe(t *testing.T, config string) (string, error) {
	client, err := Connect([]byte(config))
	require.NoError(t, err)
	defer client.Reconnect()
	return Probe(t.Context(), client)
}

func encodings(t *testing.T, text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	big, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	json, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return map[string]string{
		"plain": text, "CRLF": crlf, "BOM": "\uFEFF" + crlf, "UTF-16LE": little, "UTF-16BE": big, "JSON": string(json),
		"JSON with a BOM": "\uFEFF" + string(json),
	}
}

func TestKubeconfigsAsEditorsSaveThem(t *testing.T) {
	good := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer "+hidden, r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"metadata": {"uid": "one"}}`)
	})
	for name, config := range encodings(t, good) {
		uid, err := probe(t, config)
		require.NoError(t, err, name)
		assert.Equal(t, "one", uid, name)
	}
	for name, config := range encodings(t, strings.Replace(good, "token: "+hidden, "exec: {command: x}", 1)) {
		_, err := Connect([]byte(config))
		assert.ErrorContains(t, err, "runs a program", name)
	}
}

func TestRefusedKubeconfigs(t *testing.T) {
	const server, token = `server: "https://127.0.0.1:1"`, "token: " + hidden
	good := kubeconfig(server, token)
	for config, want := range map[string]string{
		kubeconfig(server, "exec: {command: "+hidden+"}"):                                         "runs a program",
		kubeconfig(server, "auth-provider: {name: "+hidden+"}"):                                   "runs a program",
		strings.Replace(good, "users:\n", "users:\n- {name: o, user: {exec: {command: x}}}\n", 1): "runs a program",
		kubeconfig(server, "tokenFile: "+hidden):                                                  "local file",
		kubeconfig(server, "client-certificate: "+hidden):                                         "local file",
		kubeconfig(server, "client-key: "+hidden):                                                 "local file",
		kubeconfig(server+", certificate-authority: "+hidden, token):                              "local file",
		kubeconfig(server+", insecure-skip-tls-verify: true", token):                              "insecure-skip-tls-verify",
		kubeconfig(server+`, proxy-url: "http://127.0.0.1:1"`, token):                             "proxy-url",
		kubeconfig(`server: "http://127.0.0.1:1"`, token):                                         "https://",
		kubeconfig(`server: "127.0.0.1:1"`, token):                                                "https://",
		kubeconfig(`server: "https://u:`+hidden+`@127.0.0.1:1"`, token):                           "no password",
		kubeconfig(server+", certificate-authority-data: eA==", token):                            "malformed",
		kubeconfig(server, "token: &a "+hidden+", username: *a"):                                  "aliases",
		strings.Replace(good, "current-context: x", "current-context: "+hidden, 1):                "current-context",
		hidden:               "cannot be parsed",
		"kind: " + hidden:    "cannot be parsed",
		"users: [{" + hidden: "cannot be parsed",
		"users: [null]":      "current-context",
		good + strings.Repeat("#", maxKubeconfig): "larger than 256 KiB",
	} {
		_, err := Connect([]byte(config))
		require.ErrorContains(t, err, want, "%.500s", config)
		assert.NotContains(t, err.Error(), hidden)
	}
}

func TestErrorsQuoteNoAnswer(t *testing.T) {
	answer := func(code int, kind, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	var requests atomic.Int32
	for want, handler := range map[string]http.HandlerFunc{
		"answered 500":          answer(500, "text/plain", hidden),
		"403 Forbidden":         answer(403, "application/json", `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"reason":"`+hidden+`","message":"`+hidden+`"}`),
		"rejected":              answer(401, "text/plain", hidden),
		"not that of":           answer(200, "text/html", hidden),
		"Kubernetes API server": answer(200, "application/json", "null"),
		"larger than 2 MiB":     answer(200, "application/json", strings.Repeat(hidden, maxResponseBytes/4)),
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			http.Redirect(w, r, "/"+hidden, http.StatusFound)
		},
	} {
		_, err := probe(t, serve(t, handler))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), hidden)
	}
	assert.EqualValues(t, 1, requests.Load())
}
