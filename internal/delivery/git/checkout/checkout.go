// Package checkout implements the task git.Checkout, and only spokelet-task links
// it. It does not trust the repository: it checks every limit before it writes the
// first file, and it never writes outside the folder that it was given.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/delivery/git/internal/gitclient"
)

type limits struct {
	// pack limits the size of the download, and unpacked the total size of its objects.
	pack, unpacked int64
	objects        uint32
	// file limits the size of one object, and bytes the total size of the files that are written.
	file, bytes int64
	// entries limits the number of files, symbolic links and folders, and depth how deeply folders nest.
	entries, depth int
}

var standard = limits{
	pack: 128 << 20, unpacked: 1 << 30, objects: 250_000,
	file: 64 << 20, bytes: 256 << 20, entries: 50_000, depth: 64,
}

// Run fetches a commit and writes its files.
func Run(ctx context.Context, req git.Request) (git.Result, error) {
	return standard.run(ctx, req)
}

func (l limits) run(ctx context.Context, req git.Request) (none git.Result, err error) {
	if !gitclient.IsID(req.Commit) {
		return none, fmt.Errorf("%.80q is not a commit id", req.Commit)
	}
	if present, err := os.ReadDir(req.Dir); err != nil {
		return none, err
	} else if len(present) > 0 {
		return none, fmt.Errorf("the folder %s is not empty", req.Dir)
	}
	// The pack goes to a file to keep it out of memory. The file is unlinked at once, so that a crash leaves nothing.
	file, err := os.CreateTemp(req.Dir, "pack")
	if err != nil {
		return none, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return none, err
	}
	refused, err := l.download(ctx, req, gitclient.IsFullID(req.Commit), file)
	if refused {
		// Git itself serves any commit in protocol version 2, but other servers may serve only what a ref points at.
		_, err = l.download(ctx, req, false, file)
	}
	if err != nil {
		return none, err
	}
	if err := l.checkPack(io.NewSectionReader(file, 0, l.pack)); err != nil {
		return none, err
	}
	objects, err := openPack(file)
	if err != nil {
		return none, err
	}
	commit, err := objects.commit(req.Commit)
	if err != nil {
		return none, err
	}
	result, err := l.write(objects, commit.TreeHash, req.Dir)
	result.Commit = commit.Hash.String()
	return result, err
}

// download writes a pack with the requested commit to pack. If byID is set, it may
// ask for a commit that no ref points at. refused reports that the server rejected
// the request before it sent any of the pack.
func (l limits) download(ctx context.Context, req git.Request, byID bool, pack io.Writer) (refused bool, err error) {
	repo := gitclient.Repository{URL: req.Remote.URL, Credentials: req.Remote.Credentials, CA: req.Remote.CA}
	err = gitclient.WithSession(ctx, repo, func(session *gitclient.Session) error {
		fetch := gitclient.FetchRequest{IDs: []string{req.Commit}, Shallow: true, MaxBytes: l.pack}
		if !byID || !session.ServesAnyCommit() {
			refs, err := session.Refs(ctx, "HEAD", "refs/heads/", "refs/tags/")
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				return noCommit(req.Commit)
			}
			fetch.IDs, fetch.Shallow = refsToFetch(refs, req.Commit)
		}
		err := session.Fetch(ctx, fetch, pack)
		_, refused = errors.AsType[gitclient.ServerError](err)
		return err
	})
	return refused, err
}

// refsToFetch picks a ref that points at the commit, whose history is then not
// needed. If there is none, the commit may be anywhere in the history of any ref.
func refsToFetch(refs map[string]gitclient.Ref, commit string) (ids []string, shallow bool) {
	for _, ref := range refs {
		if ref.ID == commit || ref.Commit == commit {
			return []string{ref.ID}, true
		}
		ids = append(ids, ref.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids), false
}

func noCommit(id string) error {
	return fmt.Errorf("the repository has no commit %s: check the revision, and that it was pushed", id)
}
