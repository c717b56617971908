package repos

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// snapshot is what the clusters get of one commit.
type snapshot struct {
	tree    *tree
	answers map[string]answer
	notes   []string
	// paths has the bundles' names by path, and picks, by name, their targets that go by a group.
	paths map[string]string
	picks map[string]group.Targets
	// faulty says that some answer has an error.
	faulty bool
}

// answer is what one cluster gets.
type answer struct {
	// facts are those of the cluster when it asked.
	facts digest
	wants []plan.Want
	// emptyFiles is bundle.Result.EmptyFiles.
	emptyFiles []string
	err        error
	// expired has an error that may have passed, such as a chart repository's.
	expired bool
}

func (a answer) faulty() bool {
	return a.err != nil || slices.ContainsFunc(a.wants, func(want plan.Want) bool { return want.Err != "" })
}

func (f *Follower) keepRendering(ctx context.Context) {
	var delay time.Duration
	var retryAt time.Time // zero while nothing has failed
	for wait := time.Duration(0); pause(ctx, f.renderNow, wait); {
		term, repo := f.active()
		if wait = 0; repo == nil {
			continue
		}
		retry := !retryAt.IsZero() && time.Now().After(retryAt)
		f.answerAskers(term, repo)
		if fresh := f.renderLatest(term, repo, retry); fresh {
			delay, retryAt = 0, time.Time{}
		}
		if retry {
			f.expire()
			retryAt = time.Time{}
		}
		if f.tidy() && retryAt.IsZero() {
			delay = longer(delay, 5*time.Second)
			retryAt = time.Now().Add(delay)
		}
		if !retryAt.IsZero() {
			wait = max(time.Until(retryAt), time.Millisecond)
		}
	}
}

// renderLatest renders the fetched commit for all targeted clusters, and answers
// from it only if that succeeds. It reports whether the commit or the spec was new.
func (f *Follower) renderLatest(ctx context.Context, repo *v1alpha1.GitRepo, retry bool) (fresh bool) {
	f.mu.Lock()
	fetched, tried := f.fetched, f.tried
	f.mu.Unlock()
	fresh = tried.generation != fetched.generation || tried.tree != fetched.tree
	if fetched.generation != repo.Generation || fetched.err != nil || !fresh && (!retry || tried.err == nil) {
		return false
	}
	f.dropOldCharts(tried.tree == nil || tried.tree.sync != fetched.tree.sync)
	stopAnswering := f.answerMeanwhile(ctx, repo)
	next, err := f.render(ctx, repo, fetched.tree, f.fleet.Targeted(repo.Spec.Targets), nil)
	if err == nil {
		err = f.findPicks(ctx, next)
	}
	stopAnswering()

	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if err == nil {
		f.good = next
		f.revision++
		f.spool.due()
	} else {
		err = fmt.Errorf("commit %.12s: %w", fetched.tree.commit, err)
	}
	f.tried = attempt{repo.Generation, fetched.tree, err}
	f.complain("the render failed", tried.err, err)
	f.fleet.Reported()
	return fresh
}

// answerMeanwhile keeps a slow render from holding up the clusters that ask.
// It must be stopped before tidy, which may remove the tree that it reads.
func (f *Follower) answerMeanwhile(ctx context.Context, repo *v1alpha1.GitRepo) (stop func()) {
	end := reconcile.Start(ctx, func(ctx context.Context) {
		for pause(ctx, f.renderNow, 0) {
			f.answerAskers(ctx, repo)
		}
	})
	return func() {
		end()
		f.renderNow.Notify() // it may have taken the notice of a newer commit or spec
	}
}

// answerAskers renders the last good commit for the clusters that are new or have changed.
func (f *Follower) answerAskers(ctx context.Context, repo *v1alpha1.GitRepo) {
	f.mu.Lock()
	good, asking, needed := f.good, f.asking, f.needed
	f.asking, f.needed = map[string]bundle.Cluster{}, sets.New[string]()
	f.mu.Unlock()
	if good == nil || len(asking) == 0 {
		return // a new snapshot has all clusters visited
	}
	more, err := f.render(ctx, repo, good.tree, slices.Collect(maps.Values(asking)), needed)

	f.mu.Lock()
	defer f.mu.Unlock()
	for name, cluster := range asking {
		if err == nil {
			good.answers[name] = more.answers[name]
		} else if ctx.Err() == nil {
			good.answers[name] = answer{facts: digestOf(cluster), err: err}
		}
		good.faulty = good.faulty || good.answers[name].faulty()
		f.fleet.Answered(name)
	}
	if err == nil {
		good.notes = sets.List(sets.New(good.notes...).Insert(more.notes...))
		f.fleet.Reported()
	}
}

// expire has the clusters with errors ask again.
func (f *Follower) expire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.good == nil {
		return
	}
	f.good.faulty = false
	for name, a := range f.good.answers {
		if a.expired = a.faulty(); a.expired {
			f.good.answers[name] = a
			f.fleet.Answered(name)
		}
	}
}

// tidy removes the checkouts and contents that nothing refers to, and reports whether something is to be tried again.
func (f *Follower) tidy() (failing bool) {
	f.mu.Lock()
	var unused []*tree
	f.trees = slices.DeleteFunc(f.trees, func(t *tree) bool {
		if t == f.fetched.tree || f.good != nil && t == f.good.tree {
			return false
		}
		unused = append(unused, t)
		return true
	})
	var inUse sets.Set[string]
	if f.good != nil && f.spool.crowded() {
		inUse = sets.New[string]()
		for _, a := range f.good.answers {
			for _, want := range a.wants {
				inUse.Insert(want.Input)
			}
		}
	}
	failing = f.tried.err != nil || f.good != nil && f.good.faulty
	f.mu.Unlock()

	for _, t := range unused {
		_ = os.RemoveAll(t.dir)
	}
	if inUse != nil {
		f.spool.keepOnly(inUse)
	}
	return failing
}
