package repos

import (
	"strings"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// line is what a GitRepo follows. One commit on it can move an object between two GitRepos.
type line struct{ url, branch, revision string }

func lineOf(spec v1alpha1.GitRepoSpec) line {
	l := line{url: strings.TrimSuffix(strings.TrimRight(spec.Repo, "/"), ".git"), revision: spec.Revision}
	if l.revision == "" {
		l.branch = strings.TrimPrefix(spec.Branch, "refs/heads/")
	}
	return l
}

// Compare reports whether another follower is on the same line, and whether it has
// yet to render this one's commit or a later one. If it has, its next poll is now.
func (f *Follower) Compare(other *Follower) (sibling, behind bool) {
	f.mu.Lock()
	ours, good := lineOf(f.repo.Spec), f.good
	f.mu.Unlock()

	other.mu.Lock()
	defer other.mu.Unlock()
	if good == nil || lineOf(other.repo.Spec) != ours {
		return false, false
	}
	commit := good.tree.commit
	behind = other.good == nil || other.good.tree.commit != commit && other.good.tree.asked.Before(good.tree.asked)
	if behind && other.hurried != commit && intervalOf(other.repo.Spec) > 0 {
		other.hurried = commit
		other.fetchNow.Notify()
	}
	return true, behind
}
