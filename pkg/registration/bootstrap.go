package registration

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/spokelet/spokelet/internal/diagnose"
	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// hubAddress is where a hub is and how it is verified: a kubeconfig's cluster entry.
type hubAddress struct {
	name string
	*clientcmdapi.Cluster
}

// addressOf returns the current context's cluster, if it is safe to send a credential to.
func addressOf(config *clientcmdapi.Config) (hubAddress, error) {
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return hubAddress{}, errors.New("its current-context names no cluster: set it to one that leads to the hub")
	}
	address := hubAddress{name: current.Cluster, Cluster: config.Clusters[current.Cluster]}
	if address.InsecureSkipTLSVerify {
		return hubAddress{}, errors.New("it sets insecure-skip-tls-verify, so anyone could pose as the hub: give the hub's CA instead")
	}
	return address, diagnose.HubURL(address.Server)
}

// bootstrap is a usable bootstrap kubeconfig.
type bootstrap struct {
	hub    hubAddress
	config *rest.Config
	// digest tells one bootstrap credential from the next.
	digest string
}

func parseBootstrap(config *clientcmdapi.Config) (*bootstrap, error) {
	hub, err := addressOf(config)
	if err != nil {
		return nil, err
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return nil, err
	}
	restConfig, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	flat, err := clientcmd.Write(*config)
	sum := sha256.Sum256(flat)
	return &bootstrap{hub: hub, config: restConfig, digest: hex.EncodeToString(sum[:16])}, err
}

// bootstrapSource is where the bootstrap kubeconfig is kept. It calls its
// listener when that changes, so a corrected one needs no restart.
type bootstrapSource interface {
	Run(ctx context.Context)
	read(ctx context.Context) (*bootstrap, error)
}

type bootstrapFile struct {
	path    string
	changed func()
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
		parsed, err = parseBootstrap(config)
	}
	if err != nil {
		return nil, fmt.Errorf("bootstrap kubeconfig %s: %w", f.path, err)
	}
	return parsed, nil
}

type bootstrapSecret struct {
	*kube.Cache[*corev1.Secret]
	namespace string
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
		parsed, err = parseBootstrap(config)
	}
	if err != nil {
		return nil, fmt.Errorf("bootstrap kubeconfig in %s: %w", where, err)
	}
	return parsed, nil
}
