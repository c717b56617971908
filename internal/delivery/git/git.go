// Package git reads Git repositories. Resolve is cheap enough for the hub's
// own process. Checkout is a task, which package checkout carries out.
package git

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spokelet/spokelet/internal/delivery/git/internal/wire"
	"github.com/spokelet/spokelet/internal/platform/task"
)

const resolveTime = 20 * time.Second

// Remote says where a repository is, and which of its commits is wanted:
// Revision (a tag or a commit id), else Branch, else the default branch.
type Remote struct {
	URL, Branch, Revision string
	// Credentials is a Secret's data: username and password, or bearerToken,
	// for HTTPS; ssh-privatekey and known_hosts for SSH.
	Credentials map[string][]byte
	// CA is PEM, trusted besides the system's roots.
	CA []byte
}

// Request asks for the files of Commit, as Resolve gave it, in the empty folder Dir.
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

// Checkout writes a commit's files, with no .git. After an error Dir may hold
// some of them. A submodule or a Git LFS pointer becomes a link to nowhere, so
// that reading it fails.
var Checkout = task.Kind[Request, Result]{Name: "checkout"}

// CheckoutLimits bound a run of Checkout.
var CheckoutLimits = task.Limits{Time: 2 * time.Minute, MemoryMiB: task.LargeMiB}

// badRef matches what git check-ref-format refuses.
var badRef = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^@$`)

// Validate checks the URL and the names, without any request.
func (r Remote) Validate() error {
	if _, err := wire.ParseURL(r.URL); err != nil {
		return err
	}
	if len(r.Branch) > 255 || badRef.MatchString(r.Branch) {
		return fmt.Errorf("the branch %.80q is not a name that Git allows: give one such as main", r.Branch)
	}
	if len(r.Revision) > 255 || badRef.MatchString(r.Revision) {
		return fmt.Errorf("the revision %.80q is neither a tag's name nor a commit id: give one such as v1.2.0", r.Revision)
	}
	return nil
}

// Resolve returns the id of the wanted commit. Only history can complete an
// abbreviated id, so that is returned as it is, and Checkout completes it.
func Resolve(ctx context.Context, r Remote) (commit string, err error) {
	if err := r.Validate(); err != nil {
		return "", err
	}
	id := strings.ToLower(r.Revision)
	if wire.IsID(id) {
		return id, nil
	}
	ref := "HEAD"
	if r.Revision != "" {
		ref = "refs/tags/" + strings.TrimPrefix(r.Revision, "refs/tags/")
	} else if r.Branch != "" {
		ref = "refs/heads/" + strings.TrimPrefix(r.Branch, "refs/heads/")
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTime)
	defer cancel()
	err = wire.Talk(ctx, r.URL, r.Credentials, r.CA, func(c *wire.Conn) error {
		return c.Refs([]string{ref}, func(name, id string) {
			if strings.TrimSuffix(name, wire.Peeled) == ref {
				commit = id
			}
		})
	})
	switch {
	case err != nil:
		return "", err
	case commit != "":
		return commit, nil
	case wire.IsShortID(id):
		return id, nil
	case r.Revision != "":
		return "", fmt.Errorf("the repository has no tag %q: push the tag, give a commit id of 7 digits or more, or, if this is a branch, name it as the branch", r.Revision)
	case r.Branch != "":
		return "", fmt.Errorf("the repository has no branch %q: push it, or name no branch to follow the default one", r.Branch)
	}
	return "", errors.New("the repository is empty or has no default branch: push a commit, or name a branch")
}
