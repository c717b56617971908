package sandbox

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// The names of the key pairs in the pki folder.
const (
	caPair             = "ca"
	caBundle           = "ca-bundle"
	servingPair        = "apiserver"
	frontProxyCAPair   = "front-proxy-ca"
	frontProxyPair     = "front-proxy-client"
	serviceAccountPair = "sa"
)

const (
	// AdminUser is the user behind Cluster.Config and Cluster.Kubeconfig.
	AdminUser = "admin"

	adminGroup                  = "system:masters"
	controllerManagerKubeconfig = "kube-controller-manager.kubeconfig"
)

// IssueCertificate returns a PEM client certificate and its key. The cluster trusts
// it from now until notAfter. A notAfter in the past gives an expired certificate.
func (c *Cluster) IssueCertificate(user string, groups []string, notAfter time.Time) (cert, key []byte, err error) {
	if user == "" {
		return nil, nil, errors.New("a client certificate needs a user name")
	}
	pair, err := c.authority.issueClient(user, groups, notAfter)
	return pair.cert, pair.key, err
}

// KubeconfigFor writes a new kubeconfig for the user and groups into Dir. It
// grants them nothing: their rights are whatever RBAC says.
func (c *Cluster) KubeconfigFor(user string, groups ...string) (path string, err error) {
	path = c.path("user-" + rand.Text()[:10] + ".kubeconfig")
	if err := c.writeKubeconfig(path, user, groups...); err != nil {
		return "", err
	}
	return path, nil
}

func (c *Cluster) writeKubeconfig(path, user string, groups ...string) error {
	cert, key, err := c.IssueCertificate(user, groups, c.authority.certificate.NotAfter)
	if err != nil {
		return err
	}
	// The name includes the cluster, so that the kubeconfigs of several clusters can be merged.
	authName := user + "@" + c.Name
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: c.URL, CertificateAuthorityData: c.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{authName: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: authName}},
		CurrentContext: c.Name,
	}, path)
}

// writeCredentials makes every key and kubeconfig that the control plane starts with.
func (c *Cluster) writeCredentials() (err error) {
	if c.authority, err = newAuthority(c.Name + "-ca"); err != nil {
		return err
	}
	c.CA = c.authority.cert
	c.Kubeconfig = c.path("kubeconfig")
	return errors.Join(c.writeOtherKeys(), c.writeCAFiles())
}

// writeCAFiles writes every file that must change when the cluster's CA does.
func (c *Cluster) writeCAFiles() error {
	serving, err := c.authority.issueServing(c.options.ServingIPs...)
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.WriteFile(c.certFile(caBundle), c.CA, 0o600),
		c.writePair(caPair, c.authority.keyPair),
		c.writePair(servingPair, serving),
		c.writeKubeconfig(c.Kubeconfig, AdminUser, adminGroup),
		c.writeKubeconfig(c.path(controllerManagerKubeconfig), "system:kube-controller-manager", adminGroup),
	); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	return nil
}

// writeOtherKeys writes the keys that do not depend on the cluster's CA.
func (c *Cluster) writeOtherKeys() error {
	// The front proxy has its own CA, because a client with a certificate from it may act as any user.
	frontProxyCA, err := newAuthority(c.Name + "-" + frontProxyCAPair)
	if err != nil {
		return err
	}
	frontProxy, err := frontProxyCA.issueClient(frontProxyPair, nil, frontProxyCA.certificate.NotAfter)
	if err != nil {
		return err
	}
	serviceAccountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	return errors.Join(
		c.writePair(frontProxyCAPair, frontProxyCA.keyPair),
		c.writePair(frontProxyPair, frontProxy),
		os.WriteFile(c.keyFile(serviceAccountPair), serviceAccountKey, 0o600),
	)
}

func (c *Cluster) writePair(name string, pair keyPair) error {
	return errors.Join(
		os.WriteFile(c.certFile(name), pair.cert, 0o600),
		os.WriteFile(c.keyFile(name), pair.key, 0o600),
	)
}

func (c *Cluster) certFile(name string) string { return filepath.Join(c.Dir, "pki", name+".crt") }
func (c *Cluster) keyFile(name string) string  { return filepath.Join(c.Dir, "pki", name+".key") }
