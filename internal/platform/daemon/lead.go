package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/leader"
	"github.com/spokelet/spokelet/internal/platform/readiness"
)

var leading = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "spokelet_leader", Help: "1 while this process does the work that the Lease guards, and 0 while it stands by.",
}, []string{"lease"})

// Elects reports whether jobs under Lead wait for an election.
func (e Env) Elects() bool { return e.flags != nil && e.flags.LeaderElect }

// Lead returns a job that runs what setup builds while this process holds the
// Lease, or throughout without --leader-elect. setup is called now, so that a
// bad flag stops a standby too, and again for each later term.
func (e Env) Lead(
	namespace, lease string, setup func(Env) (func(context.Context), error),
) (func(context.Context), error) {
	gauge := leading.WithLabelValues(lease)
	if !e.Elects() {
		gauge.Set(1)
		return setup(e)
	}
	client, err := e.flags.Config.Client(kube.Options{})
	if err != nil {
		return nil, err
	}
	identity, release, err := e.identity(namespace, lease)
	if err != nil {
		return nil, fmt.Errorf("find a name for the election: %w; give one with --leader-id", err)
	}
	// Each term has its own readiness board, because a standby is ready although none of those parts runs.
	term := e
	term.Health = readiness.NewBoard(e.Log)
	job, err := setup(term)
	if err != nil {
		return nil, err
	}
	opts := leader.Options{
		Namespace: namespace, Name: lease, Identity: identity, Log: e.Log, Report: e.Health.Part("leader"),
	}
	return func(ctx context.Context) {
		defer release()
		leader.Run(ctx, client, opts, func(ctx context.Context) {
			if job == nil {
				term.Health = readiness.NewBoard(e.Log)
				if job, err = setup(term); err != nil {
					e.fail(err)
					return
				}
			}
			defer e.Health.Include(term.Health)()
			gauge.Set(1)
			defer gauge.Set(0)
			job(ctx)
			job = nil
		})
	}, nil
}

func (e Env) identity(namespace, lease string) (identity string, release func(), err error) {
	if e.flags.LeaderID != "" {
		return e.flags.LeaderID, func() {}, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	return leader.LocalIdentity(filepath.Join(cache, "spokelet", "leader"), e.Client.Host()+" "+namespace+"/"+lease)
}
