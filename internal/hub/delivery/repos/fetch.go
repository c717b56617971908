package repos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	defaultInterval = 15 * time.Second
	minInterval     = time.Second
)

var fetches = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "spokelet_hub_git_fetches_total", Help: "Polls of Git repositories, by result: unchanged, fetched or failed.",
}, []string{"result"})

// tree is the files of one commit.
type tree struct {
	origin
	commit, dir string
	// asked is when the server was asked for the commit that it named.
	asked time.Time
}

// origin is what a checkout was asked for.
type origin struct {
	url, resolved string
	sync          int64
}

// refusal is a checkout that failed. One that is too big is not worth repeating at every poll.
type refusal struct {
	origin
	generation int64
	err        error
	delay      time.Duration
	until      time.Time
}

func (f *Follower) keepFetching(ctx context.Context) {
	var refused refusal
	for retry := time.Duration(0); ; {
		var delay time.Duration
		if term, repo := f.active(); repo != nil {
			delay = intervalOf(repo.Spec)
			if err := f.poll(term, repo, &refused); err == nil {
				retry = 0
			} else if retry = longer(retry, time.Second); delay == 0 || retry < delay {
				delay = retry
			}
		}
		if !pause(ctx, f.fetchNow, wait.Jitter(delay, 0.1)) {
			return
		}
	}
}

// intervalOf is zero for a repository that is not polled.
func intervalOf(spec v1alpha1.GitRepoSpec) time.Duration {
	switch {
	case spec.DisablePolling:
		return 0
	case spec.PollingInterval == nil || spec.PollingInterval.Duration == 0:
		return defaultInterval
	}
	return max(spec.PollingInterval.Duration, minInterval)
}

func (f *Follower) poll(ctx context.Context, repo *v1alpha1.GitRepo, refused *refusal) error {
	f.mu.Lock()
	last := f.fetched
	f.mu.Unlock()
	now, err := f.fetch(ctx, repo, last.tree, refused)

	f.mu.Lock()
	defer f.mu.Unlock()
	if now != last.tree {
		f.trees = append(f.trees, now)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	f.fetched = attempt{repo.Generation, now, err}
	f.complain("the fetch failed", last.err, err)
	result := "failed"
	if err == nil {
		f.lastPoll, result = time.Now(), "unchanged"
		if now != last.tree {
			result = "fetched"
			f.log.Info("fetched", zap.String("commit", now.commit))
		}
		f.renderNow.Notify()
	}
	fetches.WithLabelValues(result).Inc()
	f.fleet.Reported()
	return err
}

// fetch returns last if the repository has not changed, and along with any error.
func (f *Follower) fetch(ctx context.Context, repo *v1alpha1.GitRepo, last *tree, refused *refusal) (*tree, error) {
	spec := repo.Spec
	credentials, err := f.pool.secret(ctx, repo, "clientSecretName", spec.ClientSecretName)
	if err != nil {
		return last, err
	}
	remote := git.Remote{
		URL: spec.Repo, Branch: spec.Branch, Revision: spec.Revision, Credentials: credentials, CA: spec.CABundle,
	}
	asked := time.Now()
	resolved, err := git.Resolve(ctx, remote)
	wanted := origin{spec.Repo, resolved, spec.ForceSyncGeneration}
	if err != nil || last != nil && last.origin == wanted {
		return last, err
	}
	if refused.origin != wanted || refused.generation != repo.Generation {
		*refused = refusal{origin: wanted, generation: repo.Generation}
	}
	if time.Now().Before(refused.until) {
		return last, refused.err
	}
	now, err := f.checkout(ctx, remote, wanted)
	if err != nil {
		refused.err, refused.delay = fmt.Errorf("commit %.12s: %w", resolved, err), longer(refused.delay, time.Second)
		refused.until = time.Now().Add(refused.delay)
		return last, refused.err
	}
	now.asked = asked
	return now, nil
}

func (f *Follower) checkout(ctx context.Context, remote git.Remote, wanted origin) (*tree, error) {
	if err := f.pool.prepare(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return nil, err
	}
	var fetched *tree
	err := f.pool.run(ctx, git.CheckoutLimits, func(limits task.Limits) error {
		dir, err := os.MkdirTemp(f.dir, "tree-")
		if err != nil {
			return err
		}
		result, err := git.Checkout.Run(ctx, git.Request{Remote: remote, Commit: wanted.resolved, Dir: dir}, limits)
		if err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
		fetched = &tree{origin: wanted, commit: result.Commit, dir: dir}
		return nil
	})
	return fetched, err
}
