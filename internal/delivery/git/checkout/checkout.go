// Package checkout carries out git.Checkout. Only spokelet-task links it.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/delivery/git/internal/wire"
)

type limits struct {
	// pack bounds the download, and unpacked the sum of its objects.
	pack, unpacked int64
	objects        uint32
	// file bounds one object, and bytes all that is written.
	file, bytes int64
	// entries counts files, links and folders.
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
	if !wire.IsShortID(req.Commit) {
		return none, fmt.Errorf("%.80q is not a commit id", req.Commit)
	}
	if present, err := os.ReadDir(req.Dir); err != nil {
		return none, err
	} else if len(present) > 0 {
		return none, fmt.Errorf("the folder %s is not empty", req.Dir)
	}
	// The pack is kept out of memory, in a file with no name, which no crash leaves behind.
	spool, err := os.CreateTemp(req.Dir, "pack")
	if err != nil {
		return none, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return none, err
	}
	refused, err := l.download(ctx, req, true, spool)
	if refused {
		// Git itself serves any commit in version 2. Other servers may serve only what a ref points at.
		_, err = l.download(ctx, req, false, spool)
	}
	if err != nil {
		return none, err
	}
	objects, err := openPack(spool)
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

// download writes a pack to spool. With byID, it may ask for a commit at which no
// ref points. If the server refuses what is asked for, nothing has been written.
func (l limits) download(ctx context.Context, req git.Request, byID bool, spool io.Writer) (refused bool, err error) {
	err = wire.Talk(ctx, req.Remote.URL, req.Remote.Credentials, req.Remote.CA, func(c *wire.Conn) error {
		wants, shallow, err := choose(c, req.Commit, byID && wire.IsID(req.Commit))
		if err != nil {
			return err
		}
		stream, err := c.Fetch(wants, shallow, l.pack)
		if _, refused = errors.AsType[wire.Refusal](err); err != nil {
			return err
		}
		return l.receive(stream, spool)
	})
	return refused, err
}

// choose asks for the commit alone where it can, and else for all history.
func choose(c *wire.Conn, commit string, byID bool) (wants []string, shallow bool, err error) {
	if c.Version2() && byID {
		return []string{commit}, true, nil
	}
	tips := map[string]bool{}
	var last, tip string
	err = c.Refs([]string{"HEAD", "refs/heads/", "refs/tags/"}, func(name, id string) {
		if !strings.HasSuffix(name, wire.Peeled) {
			tips[id], last = true, id
		}
		if id == commit {
			tip = last
		}
	})
	switch {
	case err != nil:
		return nil, false, err
	case tip != "":
		return []string{tip}, true, nil
	case c.ServesAnyCommit() && byID:
		return []string{commit}, true, nil
	case len(tips) == 0:
		return nil, false, noCommit(commit)
	}
	return slices.Sorted(maps.Keys(tips)), false, nil
}

func noCommit(id string) error {
	return fmt.Errorf("the repository has no commit %s: check the revision, and that it was pushed", id)
}
