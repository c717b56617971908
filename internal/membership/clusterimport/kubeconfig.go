package clusterimport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const (
	maxKubeconfig    = 256 << 10
	maxResponseBytes = 2 << 20
)

// Connect returns a client for a kubeconfig that the hub cannot trust. It runs
// no program and reads no file, and its errors quote nothing of the kubeconfig.
// When done, call the client's Reconnect to close its connections.
func Connect(kubeconfig []byte) (*kube.Client, error) {
	file, err := parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	if err := checkSelfContained(file); err != nil {
		return nil, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil {
		return nil, errors.New("the kubeconfig's current-context names no cluster and user: " +
			"set it with `kubectl config use-context`")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if err := checkServer(cluster); err != nil {
		return nil, err
	}
	// The fields are copied one by one, so that a field which kubeconfigs gain later has no effect here.
	client, err := kube.New(&rest.Config{
		Host: cluster.Server, BearerToken: user.Token, Username: user.Username, Password: user.Password,
		Impersonate: rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID,
			Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
		},
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return restrictedTransport{next} },
	}, kube.Options{})
	if err != nil {
		return nil, errors.New("the kubeconfig's CA or credentials are malformed: " +
			"try it with `kubectl version --kubeconfig FILE`")
	}
	return client, nil
}

func parse(kubeconfig []byte) (*clientcmdapi.Config, error) {
	if len(kubeconfig) > maxKubeconfig {
		return nil, fmt.Errorf("the kubeconfig is larger than %d KiB: "+
			"cut it down with `kubectl config view --minify --flatten`", maxKubeconfig>>10)
	}
	malformed := errors.New("the kubeconfig cannot be parsed: check it with `kubectl config view --kubeconfig FILE`")
	var document yaml.Node
	if yaml.Unmarshal(kubeconfig, &document) != nil {
		return nil, malformed
	}
	// Aliases of one long string would fill the hub's memory.
	if hasAlias(&document) {
		return nil, errors.New("the kubeconfig has YAML aliases: " +
			"write them out, as `kubectl config view --minify --flatten` does")
	}
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, malformed
	}
	return file, nil
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, hasAlias)
}

// checkSelfContained refuses a kubeconfig that would make the hub run a program or read a file.
func checkSelfContained(file *clientcmdapi.Config) error {
	namesFile := errors.New("the kubeconfig names a local file, which the hub does not read: " +
		"embed it, as `kubectl config view --minify --flatten` does")
	for _, user := range file.AuthInfos {
		switch {
		case user.Exec != nil, user.AuthProvider != nil:
			return errors.New("the kubeconfig runs a program (exec or auth-provider), which the hub does not do: " +
				"give it a token or a client certificate, or use `spokectl import`")
		case user.ClientCertificate != "", user.ClientKey != "", user.TokenFile != "":
			return namesFile
		}
	}
	for _, cluster := range file.Clusters {
		if cluster.CertificateAuthority != "" {
			return namesFile
		}
	}
	return nil
}

// checkServer requires a direct and verified TLS connection, so that only the cluster can receive the join token.
func checkServer(cluster *clientcmdapi.Cluster) error {
	switch server, err := url.Parse(cluster.Server); {
	case err != nil, server.Scheme != "https", server.Hostname() == "", server.User != nil:
		return errors.New("the kubeconfig's server must start with https://, name a host and hold no password")
	case cluster.InsecureSkipTLSVerify:
		return errors.New("the kubeconfig sets insecure-skip-tls-verify, so anyone could pose as the cluster: " +
			"give its CA instead")
	case cluster.ProxyURL != "":
		return errors.New("the kubeconfig sets proxy-url, which would bypass the hub's own proxy settings: " +
			"remove it and set HTTPS_PROXY for the hub, or use `spokectl import`")
	}
	return nil
}

// restrictedTransport limits the size of responses. It also refuses redirects,
// which would send the credential to another server.
type restrictedTransport struct{ next http.RoundTripper }

func (t restrictedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices && resp.StatusCode < http.StatusBadRequest {
		_ = resp.Body.Close()
		return nil, errRedirect
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponseBytes)
	return resp, nil
}
