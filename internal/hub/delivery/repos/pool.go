// Package repos follows Git repositories: it fetches each one, has it rendered
// for the clusters that ask, and keeps on disk what was rendered.
package repos

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// SeedSecret is, in the hub's namespace, what the random values of charts follow from.
	SeedSecret = "spokelet-seed"
	seedKey    = "seed"

	dirPrefix = "spokelet-repos-"
)

// Pool is what the followers of one hub share.
type Pool struct {
	client *kube.Client
	log    *zap.Logger
	dir    string
	lanes
	followers sync.WaitGroup

	mu   sync.Mutex
	lock *flock.Flock // on dir, once that exists
	seed []byte
}

// NewPool touches neither disk nor server until a repository is followed.
func NewPool(client *kube.Client, log *zap.Logger) *Pool {
	return &Pool{
		client: client, log: log, dir: filepath.Join(os.TempDir(), dirPrefix+rand.Text()),
		lanes: newLanes(),
	}
}

// Close waits for the followers, whose contexts must have ended, and removes their files.
func (p *Pool) Close() {
	p.followers.Wait()
	if p.lock != nil {
		_ = os.RemoveAll(p.dir)
		_ = p.lock.Close()
	}
}

// prepare makes the pool's folder, and removes those of hubs that were killed.
// The lock also keeps systemd's cleaner from taking files out of a checkout.
func (p *Pool) prepare() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lock != nil {
		return nil
	}
	others, _ := filepath.Glob(filepath.Join(os.TempDir(), dirPrefix+"*"))
	for _, other := range others {
		// A new folder may be about to be locked.
		if info, err := os.Lstat(other); err == nil && info.IsDir() && time.Since(info.ModTime()) > time.Minute {
			lock := flock.New(other, flock.SetFlag(os.O_RDONLY))
			if free, _ := lock.TryLock(); free {
				_ = os.RemoveAll(other)
			}
			_ = lock.Close()
		}
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return fmt.Errorf("the hub needs a writable temporary folder: %w", err)
	}
	lock := flock.New(p.dir, flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock the hub's temporary folder: %w", err)
	}
	p.lock = lock
	return nil
}

// seedFor gives each repository a seed of its own, so that none can work out another's passwords.
func (p *Pool) seedFor(ctx context.Context, repo *v1alpha1.GitRepo) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.seed) == 0 {
		secrets := kube.Secrets.On(p.client).In(ocm.HubNamespace)
		secret, err := secrets.Get(ctx, SeedSecret)
		if apierrors.IsNotFound(err) {
			secret, err = secrets.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{
					Name: SeedSecret,
				},
				Immutable: new(true),
				Data:      map[string][]byte{seedKey: []byte(rand.Text() + rand.Text())},
			})
		}
		if err != nil {
			return nil, fmt.Errorf("get the Secret %s/%s: %w", ocm.HubNamespace, SeedSecret, err)
		}
		if p.seed = secret.Data[seedKey]; len(p.seed) == 0 {
			return nil, fmt.Errorf("the Secret %s/%s has no key %q: restore it, or delete it to have a new one made",
				ocm.HubNamespace, SeedSecret, seedKey)
		}
	}
	mac := hmac.New(sha256.New, p.seed)
	mac.Write([]byte(repo.Namespace + "/" + repo.Name))
	return mac.Sum(nil), nil
}

// secret reads the Secret that a field of a GitRepo names, if it names one.
func (p *Pool) secret(
	ctx context.Context, repo *v1alpha1.GitRepo, field, name string,
) (data map[string][]byte, err error) {
	if name == "" {
		return data, nil
	}
	secret, err := kube.Secrets.On(p.client).In(repo.Namespace).Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s names the Secret %s/%s, which does not exist: create it", field, repo.Namespace, name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	return secret.Data, nil
}
