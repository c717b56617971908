// Package git reads Git repositories. Resolve finds the commit that a branch or
// a tag points at, which is cheap enough to do in the hub's own process.
// Downloading a commit is not, so Checkout is a task: it runs in a separate
// process with limits, where package checkout implements it.
package git

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spokelet/spokelet/internal/delivery/git/internal/gitclient"
	"github.com/spokelet/spokelet/internal/platform/task"
)

const resolveTimeout = 20 * time.Second

// Remote says where a repository is, and which of its commits is wanted:
// Revision (a tag or a commit id), else Branch, else the default branch.
type Remote struct {
	URL, Branch, Revision string
	// Credentials is a Secret's data: username and password, or bearerToken,
	// for HTTPS; ssh-privatekey and known_hosts for SSH.
	Credentials map[string][]byte
	// CA is PEM, and is trusted in addition to the system's roots.
	CA []byte
}

// Request asks for the files of Commit, which Resolve returned, to be written to the empty folder Dir.
type Request struct {
	Remote      Remote
	Commit, Dir string
}

// Result says what was written. Its Commit is always a full id.
type Result struct {
	Commit string
	Files  int
	Bytes  int64
}

// Checkout writes a commit's files, without a .git folder. After an error, Dir
// may hold some of them. A submodule or a Git LFS pointer becomes a dangling
// symbolic link, so that reading it fails.
var Checkout = task.Kind[Request, Result]{Name: "checkout"}

// CheckoutLimits are the time and memory limits for one run of Checkout.
var CheckoutLimits = task.Limits{Time: 2 * time.Minute, MemoryMiB: task.LargeMiB}

// invalidRefName matches what git check-ref-format refuses.
var invalidRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^@$`)

// Validate checks the URL, the branch and the revision, without contacting the server.
func (r Remote) Validate() error {
	if _, err := gitclient.ParseURL(r.URL); err != nil {
		return err
	}
	if len(r.Branch) > 255 || invalidRefName.MatchString(r.Branch) {
		return fmt.Errorf("the branch %.80q is not a name that Git allows: give one such as main", r.Branch)
	}
	if len(r.Revision) > 255 || invalidRefName.MatchString(r.Revision) {
		return fmt.Errorf("the revision %.80q is neither a tag's name nor a commit id: "+
			"give one such as v1.2.0", r.Revision)
	}
	return nil
}

// Resolve returns the id of the wanted commit. Expanding an abbreviated id needs
// the repository's history, so Resolve returns it unchanged and Checkout expands it.
func Resolve(ctx context.Context, r Remote) (commit string, err error) {
	if err := r.Validate(); err != nil {
		return "", err
	}
	id := strings.ToLower(r.Revision)
	if gitclient.IsFullID(id) {
		return id, nil
	}
	ref := "HEAD"
	if r.Revision != "" {
		ref = "refs/tags/" + strings.TrimPrefix(r.Revision, "refs/tags/")
	} else if r.Branch != "" {
		ref = "refs/heads/" + strings.TrimPrefix(r.Branch, "refs/heads/")
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	repo := gitclient.Repository{URL: r.URL, Credentials: r.Credentials, CA: r.CA}
	err = gitclient.WithSession(ctx, repo, func(session *gitclient.Session) error {
		refs, err := session.Refs(ctx, ref)
		commit = refs[ref].Commit
		return err
	})
	switch {
	case err != nil:
		return "", err
	case commit != "":
		return commit, nil
	case gitclient.IsID(id):
		return id, nil
	case r.Revision != "":
		return "", fmt.Errorf("the repository has no tag %q: push the tag, give a commit id of 7 digits or more, "+
			"or, if this is a branch, name it as the branch", r.Revision)
	case r.Branch != "":
		return "", fmt.Errorf("the repository has no branch %q: "+
			"push it, or name no branch to follow the default one", r.Branch)
	}
	return "", errors.New("the repository is empty or has no default branch: push a commit, or name a branch")
}
