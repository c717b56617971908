package registration

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// endpoint is one address of a hub, with the client settings and join token to use there.
type endpoint struct {
	hub    hubAddress
	config *rest.Config
}

// bootstrapConfig is a parsed bootstrap kubeconfig: the kubeconfig with a join token that the agent is given.
type bootstrapConfig struct {
	// endpoints has the current context first, and then the contexts fallback-1, fallback-2 and so on.
	endpoints []endpoint
	clientID  string
	// digest changes whenever an endpoint, a token or the client id does.
	digest string
}

func parseBootstrap(config *clientcmdapi.Config, clientID string) (*bootstrapConfig, error) {
	parsed, sum := &bootstrapConfig{clientID: strings.TrimSpace(clientID)}, sha256.New()
	for context := config.CurrentContext; len(parsed.endpoints) == 0 || config.Contexts[context] != nil; {
		one := config.DeepCopy()
		one.CurrentContext = context
		next, err := parseEndpoint(one)
		if err != nil {
			return nil, err
		}
		flat, err := clientcmd.Write(*one)
		if err != nil {
			return nil, err
		}
		sum.Write(flat)
		parsed.endpoints = append(parsed.endpoints, next)
		context = fmt.Sprint(v1alpha1.FallbackContext, len(parsed.endpoints))
	}
	sum.Write([]byte(parsed.clientID))
	parsed.digest = hex.EncodeToString(sum.Sum(nil)[:16])
	return parsed, nil
}

// parseEndpoint returns the endpoint of the current context, and removes all other contexts from config.
func parseEndpoint(config *clientcmdapi.Config) (e endpoint, err error) {
	if e.hub, err = addressOf(config); err != nil {
		return e, err
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return e, err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return e, err
	}
	e.config, err = clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	return e, err
}

// index returns the position of the endpoint that has the given address, or -1.
func (b *bootstrapConfig) index(hub hubAddress) int {
	return slices.IndexFunc(b.endpoints, func(e endpoint) bool { return e.hub.sameRoute(hub) })
}

// isNew reports whether this bootstrap kubeconfig differs from the last one that was recorded in the credential.
func (b *bootstrapConfig) isNew(current *credential) bool {
	return b != nil && (current == nil || b.digest != current.bootstrapDigest)
}

// from returns the endpoints, beginning with the one in use. The agent may have learned newer CAs from the hub since
// it was given the kubeconfig. Each endpoint that had the same CAs as the one in use gets those too.
func (b *bootstrapConfig) from(current *credential) []endpoint {
	if current == nil {
		return b.endpoints
	}
	i := max(b.index(current.hub), 0)
	endpoints := slices.Concat(b.endpoints[i:], b.endpoints[:i])
	for j, e := range endpoints {
		if !b.isNew(current) && bytes.Equal(e.hub.CertificateAuthorityData, b.endpoints[i].hub.CertificateAuthorityData) {
			e.hub, e.config = e.hub.trusting(current.hub.CertificateAuthorityData), rest.CopyConfig(e.config)
			e.config.CAData = e.hub.CertificateAuthorityData
			endpoints[j] = e
		}
	}
	return endpoints
}

// bootstrapSource is where the bootstrap kubeconfig is kept. It calls its
// listener when that changes, so a corrected one needs no restart.
type bootstrapSource interface {
	Run(ctx context.Context)
	read(ctx context.Context) (*bootstrapConfig, error)
}

func sourceOf(secrets kube.Resource[*corev1.Secret], opts Options, changed func()) bootstrapSource {
	if opts.BootstrapKubeconfig != "" {
		return bootstrapFile{path: opts.BootstrapKubeconfig, clientID: opts.ClientID, changed: changed}
	}
	return bootstrapSecret{
		Cache: watchNamed(secrets, ocm.BootstrapSecret, changed), namespace: opts.Namespace, clientID: opts.ClientID,
	}
}

type bootstrapFile struct {
	path, clientID string
	changed        func()
}

func (f bootstrapFile) Run(ctx context.Context) {
	var last []byte
	for ok := true; ok; ok = retry.Sleep(ctx, time.Second) {
		// An unreadable file counts as empty here; read reports why.
		if data, _ := os.ReadFile(f.path); !bytes.Equal(data, last) {
			last = data
			f.changed()
		}
	}
}

func (f bootstrapFile) read(context.Context) (parsed *bootstrapConfig, err error) {
	config, err := clientcmd.LoadFromFile(f.path)
	if err == nil {
		parsed, err = parseBootstrap(config, f.clientID)
	}
	if err != nil {
		return nil, fmt.Errorf("bootstrap kubeconfig %s: %w", f.path, err)
	}
	return parsed, nil
}

type bootstrapSecret struct {
	*kube.Cache[*corev1.Secret]
	namespace, clientID string
}

func (s bootstrapSecret) read(ctx context.Context) (parsed *bootstrapConfig, err error) {
	where := "Secret " + s.namespace + "/" + ocm.BootstrapSecret
	if err := s.Wait(ctx); err != nil {
		return nil, fmt.Errorf("read %s: %w", where, err)
	}
	secret := s.Get(s.namespace, ocm.BootstrapSecret)
	if secret == nil {
		return nil, fmt.Errorf("there is no %s: run `spokectl join` on this cluster, or pass --bootstrap-kubeconfig", where)
	}
	config, err := clientcmd.Load(secret.Data[ocm.KeyKubeconfig])
	if err == nil {
		parsed, err = parseBootstrap(config, cmp.Or(s.clientID, string(secret.Data[v1alpha1.KeyClientID])))
	}
	if err != nil {
		return nil, fmt.Errorf("bootstrap kubeconfig in %s: %w", where, err)
	}
	return parsed, nil
}
