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

// entrance is one way to a hub, with the token for it.
type entrance struct {
	hub    hubAddress
	config *rest.Config
}

// bootstrap is a usable bootstrap kubeconfig.
type bootstrap struct {
	// entrances are the current context's, and then the fallbacks.
	entrances []entrance
	clientID  string
	// digest tells one bootstrap credential from the next.
	digest string
}

func parseBootstrap(config *clientcmdapi.Config, clientID string) (*bootstrap, error) {
	parsed, sum := &bootstrap{clientID: strings.TrimSpace(clientID)}, sha256.New()
	for context := config.CurrentContext; len(parsed.entrances) == 0 || config.Contexts[context] != nil; {
		one := config.DeepCopy()
		one.CurrentContext = context
		next, err := parseEntrance(one)
		if err != nil {
			return nil, err
		}
		flat, err := clientcmd.Write(*one)
		if err != nil {
			return nil, err
		}
		sum.Write(flat)
		parsed.entrances = append(parsed.entrances, next)
		context = fmt.Sprint(v1alpha1.FallbackContext, len(parsed.entrances))
	}
	sum.Write([]byte(parsed.clientID))
	parsed.digest = hex.EncodeToString(sum.Sum(nil)[:16])
	return parsed, nil
}

// parseEntrance reduces config to its current context.
func parseEntrance(config *clientcmdapi.Config) (e entrance, err error) {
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

// index returns which entrance has the given route, or -1.
func (b *bootstrap) index(hub hubAddress) int {
	return slices.IndexFunc(b.entrances, func(e entrance) bool { return e.hub.sameRoute(hub) })
}

// isNew reports whether someone has given the agent this since it got current.
func (b *bootstrap) isNew(current *credential) bool {
	return b != nil && (current == nil || b.digest != current.bootstrap)
}

// from returns the entrances, beginning with the one in use. Those that were
// given the same CA as that one get what the agent has since learned of it.
func (b *bootstrap) from(current *credential) []entrance {
	if current == nil {
		return b.entrances
	}
	i := max(b.index(current.hub), 0)
	entrances := slices.Concat(b.entrances[i:], b.entrances[:i])
	for j, e := range entrances {
		if !b.isNew(current) && bytes.Equal(e.hub.CertificateAuthorityData, b.entrances[i].hub.CertificateAuthorityData) {
			e.hub, e.config = e.hub.trusting(current.hub.CertificateAuthorityData), rest.CopyConfig(e.config)
			e.config.CAData = e.hub.CertificateAuthorityData
			entrances[j] = e
		}
	}
	return entrances
}

// bootstrapSource is where the bootstrap kubeconfig is kept. It calls its
// listener when that changes, so a corrected one needs no restart.
type bootstrapSource interface {
	Run(ctx context.Context)
	read(ctx context.Context) (*bootstrap, error)
}

func sourceOf(secrets kube.Resource[*corev1.Secret], opts Options, changed func()) bootstrapSource {
	if opts.BootstrapKubeconfig != "" {
		return bootstrapFile{path: opts.BootstrapKubeconfig, clientID: opts.ClientID, changed: changed}
	}
	return bootstrapSecret{Cache: watchNamed(secrets, ocm.BootstrapSecret, changed), namespace: opts.Namespace, clientID: opts.ClientID}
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

func (f bootstrapFile) read(context.Context) (parsed *bootstrap, err error) {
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

func (s bootstrapSecret) read(ctx context.Context) (parsed *bootstrap, err error) {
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
