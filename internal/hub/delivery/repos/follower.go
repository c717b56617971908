package repos

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Fleet is what a Follower knows of the clusters, and whom it tells.
type Fleet interface {
	Targeted([]v1alpha1.Target) []bundle.Cluster
	// Carried lists the inputs that a cluster's works have from this repository.
	Carried(cluster string) []string
	// Answered says that Wants or Content has news for a cluster, and Reported that Report may have.
	Answered(cluster string)
	Reported()
}

// Report is the state of a source.
type Report struct {
	// Fetched is the latest commit, and Rendered the one from which Wants answers.
	Fetched, Rendered string
	// Revision changes when all answers may have.
	Revision int
	LastPoll time.Time
	// Busy says that the first try at the latest spec or commit is under way.
	Busy bool
	// Reason is that of the Ready condition, if there is an Err.
	Reason string
	Err    error
	Notes  []string
}

// Follower follows one GitRepo. Fetching and rendering run apart, so that a Git
// server that hangs keeps no new cluster from the last good commit.
type Follower struct {
	pool  *Pool
	fleet Fleet
	log   *zap.Logger
	dir   string
	spool *spool
	// chartsSince is when the cache of charts was last emptied.
	chartsSince time.Time
	// fetchNow and renderNow wake the two.
	fetchNow, renderNow reconcile.Signal
	// Stop ends the follower, and has its files removed.
	Stop context.CancelFunc

	mu   sync.Mutex
	repo *v1alpha1.GitRepo
	// life ends with the follower, and term with repo's generation.
	life, term context.Context
	endTerm    context.CancelFunc
	// fetched and tried are the latest tries at fetching and at rendering.
	fetched, tried attempt
	lastPoll       time.Time
	// hurried is the last commit for which another follower had this one poll early.
	hurried string
	// trees are the checkouts on disk.
	trees []*tree
	// good is the last commit that rendered, or nil.
	good     *snapshot
	revision int
	// asking are the clusters that await an answer, and needed the inputs that await their content.
	asking map[string]bundle.Cluster
	needed sets.Set[string]
}

// attempt is one try, for one generation of the GitRepo.
type attempt struct {
	generation int64
	tree       *tree
	err        error
}

// Follow follows a GitRepo until ctx ends. Pass each later state of it to Update.
func (p *Pool) Follow(ctx context.Context, repo *v1alpha1.GitRepo, fleet Fleet) *Follower {
	dir := filepath.Join(p.dir, string(repo.UID)+time.Now().Format("-150405.000000"))
	f := &Follower{
		pool: p, fleet: fleet, log: p.log.With(zap.String("repo", repo.Namespace+"/"+repo.Name)), dir: dir,
		spool: newSpool(filepath.Join(dir, "rendered")), fetchNow: reconcile.NewSignal(), renderNow: reconcile.NewSignal(),
		repo: repo, asking: map[string]bundle.Cluster{}, needed: sets.New[string](),
	}
	f.life, f.Stop = context.WithCancel(ctx)
	f.term, f.endTerm = context.WithCancel(f.life)
	p.followers.Go(func() {
		reconcile.RunAll(f.life, f.keepFetching, f.keepRendering)
		_ = os.RemoveAll(dir)
	})
	return f
}

// Update takes the GitRepo as it is now.
func (f *Follower) Update(repo *v1alpha1.GitRepo) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.repo
	f.repo = repo
	if repo.Generation != last.Generation {
		f.endTerm()
		f.term, f.endTerm = context.WithCancel(f.life)
		f.renderNow.Notify()
		if recipeOf(repo) != recipeOf(last) {
			f.good = nil // it answers another question
		}
	} else if repo.Annotations[v1alpha1.AnnotationFetch] == last.Annotations[v1alpha1.AnnotationFetch] {
		return
	}
	f.fetchNow.Notify()
}

// active returns the GitRepo, unless it is at rest, and a context that ends with its generation.
func (f *Follower) active() (context.Context, *v1alpha1.GitRepo) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.repo.Spec.Paused || f.repo.DeletionTimestamp != nil {
		return f.term, nil
	}
	return f.term, f.repo
}

type digest [sha256.Size]byte

func digestOf(values ...any) digest {
	data, _ := json.Marshal(values) // plain data
	return sha256.Sum256(data)
}

// recipeOf covers the fields that choose the content.
func recipeOf(repo *v1alpha1.GitRepo) digest {
	spec := repo.Spec
	return digestOf(spec.Repo, spec.Branch, spec.Revision, spec.Paths, spec.TargetNamespace)
}

// Wants returns all that a cluster is to have of the last good commit, if that is known.
func (f *Follower) Wants(cluster bundle.Cluster) (wants []plan.Want, known bool, err error) {
	facts := digestOf(cluster)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.good == nil {
		return nil, false, nil
	}
	a := f.good.answers[cluster.Name]
	if a.facts != facts || a.expired {
		f.asking[cluster.Name] = cluster
		f.renderNow.Notify()
	}
	if a.facts != facts {
		return nil, false, nil
	}
	return a.wants, a.err == nil, a.err
}

// Picks returns the targets in a bundle's fleet.yaml that go by a group.
func (f *Follower) Picks(bundle string) group.Targets {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.good == nil {
		return group.Targets{}
	}
	return f.good.picks[bundle]
}

// EmptyFiles returns bundle.Result.EmptyFiles of a cluster's answer.
func (f *Follower) EmptyFiles(cluster string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.good == nil {
		return nil
	}
	return f.good.answers[cluster].emptyFiles
}

// Content returns what was rendered from an input. If that is not at hand, it is rendered for the cluster.
func (f *Follower) Content(cluster bundle.Cluster, input string) *bundle.Content {
	content := f.spool.get(input)
	if content == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.asking[cluster.Name] = cluster
		f.needed.Insert(input)
		f.renderNow.Notify()
	}
	return content
}

// Report returns the state of the repository.
func (f *Follower) Report() Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	report := Report{Revision: f.revision, LastPoll: f.lastPoll, Notes: unsupported(f.repo.Spec)}
	if f.fetched.tree != nil {
		report.Fetched = f.fetched.tree.commit
	}
	if f.good != nil {
		report.Rendered, report.Notes = f.good.tree.commit, slices.Concat(report.Notes, f.good.notes)
	}
	switch {
	case f.repo.Spec.Paused || f.repo.DeletionTimestamp != nil:
	case f.fetched.generation != f.repo.Generation:
		report.Busy = true
	case f.fetched.err != nil:
		report.Reason, report.Err = v1alpha1.ReasonFetchFailed, f.fetched.err
	case f.tried.generation != f.repo.Generation || f.tried.tree != f.fetched.tree:
		report.Busy = true
	case f.tried.err != nil:
		report.Reason, report.Err = v1alpha1.ReasonBadContent, f.tried.err
	}
	return report
}

// unsupported names the fields of Fleet's that are set and do nothing. The CRD refuses the others.
func unsupported(spec v1alpha1.GitRepoSpec) (notes []string) {
	for _, field := range []struct {
		set           bool
		name, instead string
	}{
		{spec.HelmSecretNameForPaths != "", "helmSecretNameForPaths", "use helmSecretName, with a GitRepo for " +
			"each credential"},
		{spec.InsecureSkipTLSVerify, "insecureSkipTLSVerify", "certificates are always verified; give the CA in caBundle"},
		{spec.DeleteNamespace, "deleteNamespace",
			`a Namespace goes only if its manifest has the annotation spokelet.io/delete: "true"`},
		{spec.CorrectDrift != nil, "correctDrift", "drift is repaired, unless a manifest has the annotation " +
			"spokelet.io/drift: report"},
		{spec.OCIRegistrySecret != "", "ociRegistrySecret", "content travels in ManifestWorks"},
		{spec.ImageScanInterval != "", "imageScanInterval", "images are not scanned"},
		{spec.ImageScanCommit != nil, "imageScanCommit", "images are not scanned"},
	} {
		if field.set {
			notes = append(notes, "spec."+field.name+" is not supported: "+field.instead)
		}
	}
	return notes
}

// pause waits for a signal, or for delay if that is positive. It reports whether ctx is still live.
func pause(ctx context.Context, signal reconcile.Signal, delay time.Duration) bool {
	var due <-chan time.Time
	if delay > 0 {
		due = time.After(delay)
	}
	select {
	case <-ctx.Done():
	case <-signal:
	case <-due:
	}
	return ctx.Err() == nil
}

// longer paces the retries of what failed: from first, doubling up to five minutes.
func longer(delay, first time.Duration) time.Duration { return min(max(2*delay, first), 5*time.Minute) }

// complain logs a failure once, until its cause changes.
func (f *Follower) complain(what string, before, now error) {
	if now != nil && (before == nil || before.Error() != now.Error()) {
		f.log.Warn(what, zap.String("error", now.Error()))
	}
}
