package repos

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// One run of the renderer serves a batch of clusters, which grows while runs are quick and their results small.
const (
	firstBatch, maxBatch = 16, 1000
	batchContents        = 500

	chartLife = 24 * time.Hour
)

var renderLimits = task.Limits{Time: time.Minute, MemoryMiB: task.LargeMiB}

var (
	renders = promauto.NewCounter(prometheus.CounterOpts{
		Name: "spokelet_hub_renders_total", Help: "Inputs rendered. Clusters with equal input share one render.",
	})
	renderFailures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "spokelet_hub_render_failures_total",
		Help: "Runs of the renderer that failed, for a whole repository or for some cluster.",
	})
)

// render asks what clusters get of a commit, and spools the contents. Inputs
// that the clusters' works carry are not rendered, unless they are needed.
func (f *Follower) render(
	ctx context.Context, repo *v1alpha1.GitRepo, from *tree, clusters []bundle.Cluster, needed sets.Set[string],
) (*snapshot, error) {
	request, err := f.request(ctx, repo, from)
	if err != nil {
		return nil, err
	}
	s := &snapshot{tree: from, answers: map[string]answer{}, paths: map[string]string{}}
	notes := sets.New[string]()
	// With no clusters, one run still finds the repository's own faults.
	for size, first := firstBatch, true; first || len(clusters) > 0; first = false {
		size = min(size, len(clusters))
		request.Clusters, clusters = clusters[:size], clusters[size:]
		carried := sets.New[string]()
		for _, cluster := range request.Clusters {
			carried.Insert(f.fleet.Carried(cluster.Name)...)
		}
		request.Known = carried.Difference(needed).Insert(f.spool.known()...).UnsortedList()
		started := time.Now()
		result, err := f.ask(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, b := range result.Bundles {
			notes.Insert(b.Notes...)
			s.paths[b.Path] = b.Name
		}
		f.enter(s, request.Clusters, result, needed)
		growth := min(8, float64(renderLimits.Time/4)/float64(time.Since(started)),
			batchContents/float64(len(result.Contents)+1))
		size = min(max(int(float64(size)*growth), 1), maxBatch)
	}
	s.notes = sets.List(notes)
	return s, nil
}

func (f *Follower) request(ctx context.Context, repo *v1alpha1.GitRepo, from *tree) (bundle.Request, error) {
	spec := repo.Spec
	request := bundle.Request{
		Name: repo.Name, Dir: from.dir, Paths: spec.Paths, TargetNamespace: spec.TargetNamespace, ChartCache: f.charts(),
	}
	helm, err := f.pool.secret(ctx, repo, "helmSecretName", spec.HelmSecretName)
	if err != nil {
		return request, err
	}
	request.Charts = bundle.ChartAccess{
		Username: string(helm[corev1.BasicAuthUsernameKey]),
		Password: string(helm[corev1.BasicAuthPasswordKey]),
		URLRegex: spec.HelmRepoURLRegex,
		CA:       spec.CABundle,
	}
	if ca := helm["cacerts"]; len(ca) > 0 {
		request.Charts.CA = slices.Concat(ca, []byte("\n"), spec.CABundle)
	}
	if request.Seed, err = f.pool.seedFor(ctx, repo); err != nil {
		return request, err
	}
	return request, os.MkdirAll(request.ChartCache, 0o700)
}

func runRenderer[Out any](
	ctx context.Context, p *Pool, kind task.Kind[bundle.Request, Out], request bundle.Request,
) (out Out, err error) {
	err = p.run(ctx, renderLimits, func(limits task.Limits) (err error) {
		out, err = kind.Run(ctx, request, limits)
		return err
	})
	return out, err
}

func (f *Follower) ask(ctx context.Context, request bundle.Request) (bundle.Result, error) {
	result, err := runRenderer(ctx, f.pool, bundle.Render, request)
	if err == nil && len(result.Bundles) == 0 {
		err = errors.New("the paths hold nothing to deliver: to remove everything, delete the GitRepo")
	}
	if ctx.Err() == nil &&
		(err != nil || slices.ContainsFunc(result.Bundles, func(b bundle.Bundle) bool { return len(b.Errors) > 0 })) {
		renderFailures.Inc()
	}
	if err != nil {
		return result, err
	}
	renders.Add(float64(len(result.Contents)))
	for input, content := range result.Contents {
		if err := f.spool.put(input, content); err != nil {
			return result, err
		}
	}
	return result, nil
}

// enter turns the bundles into an answer for each cluster. Equal answers share their memory.
func (f *Follower) enter(s *snapshot, clusters []bundle.Cluster, result bundle.Result, needed sets.Set[string]) {
	bundles := result.Bundles
	bare := make([]*bundle.Bundle, len(bundles))
	for i, b := range bundles {
		b.Inputs, b.Errors, b.Notes = nil, nil, nil
		bare[i] = &b
	}
	var last []plan.Want
	for _, cluster := range clusters {
		var wants []plan.Want
		for i, b := range bundles {
			want := plan.Want{Bundle: bare[i], Input: b.Inputs[cluster.Name], Err: b.Errors[cluster.Name]}
			if spooled := f.spool.use(want.Input); !spooled && needed.Has(want.Input) {
				want.Err = "the renderer gave no content"
			}
			if want.Err != "" {
				want.Input = ""
			}
			if want.Input != "" || want.Err != "" {
				wants = append(wants, want)
			}
		}
		if !slices.Equal(wants, last) {
			last = wants
		}
		a := answer{facts: digestOf(cluster), wants: last, emptyFiles: result.EmptyFiles}
		s.answers[cluster.Name], s.faulty = a, s.faulty || a.faulty()
	}
}

func (f *Follower) findPicks(ctx context.Context, s *snapshot) error {
	picks, err := runRenderer(ctx, f.pool, bundle.GroupPicks,
		bundle.Request{Dir: s.tree.dir, Paths: slices.Sorted(maps.Keys(s.paths))})
	s.picks = map[string]group.Targets{}
	for path, targets := range picks {
		s.picks[s.paths[path]] = group.NewTargets(targets)
	}
	return err
}

func (f *Follower) charts() string { return filepath.Join(f.dir, "charts") }

// dropOldCharts empties the cache of charts daily, so that old versions do not pile up.
func (f *Follower) dropOldCharts(now bool) {
	if now || time.Since(f.chartsSince) > chartLife {
		f.chartsSince = time.Now()
		_ = os.RemoveAll(f.charts())
	}
}
