package registration

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spokelet/spokelet/internal/daemon"
	"github.com/spokelet/spokelet/internal/health"
	"github.com/spokelet/spokelet/internal/retry"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// Follow returns a job that runs tenants on the credential that another
// process keeps in hub-kubeconfig-secret, which is mounted at dir. It follows
// renewals, and starts the tenants anew for a new identity or hub.
func Follow(env daemon.Env, cluster, dir string, tenants ...Tenant) func(context.Context) {
	report := env.Health.Part("credential")
	// With no facts, its link leaves heartbeat and status to the other process.
	a := &Agent{opts: Options{Tenants: tenants}, board: env.Health}
	return func(ctx context.Context) {
		for ok := true; ok; ok = retry.Sleep(ctx, time.Second) {
			current, err := readCredential(dir, cluster)
			if err == nil {
				err = a.connect(ctx, current, func() {})
			}
			report(err)
		}
		if a.link != nil {
			a.link.stop()
		}
	}
}

func readCredential(dir, cluster string) (*credential, error) {
	secret := &corev1.Secret{Data: map[string][]byte{}}
	for _, key := range []string{ocm.KeyKubeconfig, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		data, err := os.ReadFile(filepath.Join(dir, key))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, health.Waiting(fmt.Sprintf("%s holds no credential yet: it appears once the cluster is accepted", dir))
		} else if err != nil {
			return nil, err
		}
		secret.Data[key] = data
	}
	current, err := parseCredential(secret)
	if err != nil {
		return nil, fmt.Errorf("the credential in %s: %w", dir, err)
	}
	if current.Cluster != cluster {
		return nil, health.Waiting(fmt.Sprintf("the credential in %s is of cluster %s, not %s", dir, current.Cluster, cluster))
	}
	return current, nil
}
