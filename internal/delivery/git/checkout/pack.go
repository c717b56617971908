package checkout

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// receive copies a pack to spool. It judges each object's size as it arrives,
// before anything is unpacked into memory.
func (l limits) receive(stream io.Reader, spool io.Writer) error {
	scanner := packfile.NewScanner(io.TeeReader(stream, spool))
	_, count, err := scanner.Header()
	if err != nil {
		return broken(err)
	}
	if count > l.objects {
		return fmt.Errorf("the download has %d objects, past the limit of %d: use a smaller repository, and name a branch, a tag or a full commit id", count, l.objects)
	}
	var total int64
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return broken(err)
		}
		size := uint64(header.Length)
		if size <= uint64(l.file) {
			var start head
			if _, _, err := scanner.NextObject(&start); err != nil {
				return broken(err)
			}
			if header.Type.IsDelta() {
				size = max(size, start.deltaResult())
			}
		}
		if size > uint64(l.file) {
			return fmt.Errorf("the repository has a file larger than the limit of %d MiB: keep large files in another repository", l.file>>20)
		}
		if total += int64(size); total > l.unpacked {
			return fmt.Errorf("the download unpacks to more than the limit of %d MiB: keep large files in another repository", l.unpacked>>20)
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return broken(err)
	}
	return nil
}

func broken(err error) error { return fmt.Errorf("the download is cut short or damaged: %w", err) }

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 2*binary.MaxVarintLen64-len(*h))]...)
	return len(p), nil
}

// deltaResult is the second of the two sizes with which a delta starts. One that cannot be read counts as endless.
func (h *head) deltaResult() uint64 {
	if _, n := binary.Uvarint(*h); n > 0 {
		if size, m := binary.Uvarint((*h)[n:]); m > 0 {
			return size
		}
	}
	return ^uint64(0)
}

// pack finds objects by ids that were computed here, so a server cannot pass off other content as a commit.
type pack struct {
	*packfile.Packfile
	index *idxfile.MemoryIndex
}

// unshared is a file that needs no locks.
type unshared struct{ *os.File }

func (unshared) Lock() error   { return nil }
func (unshared) Unlock() error { return nil }

func openPack(spool *os.File) (*pack, error) {
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	var indexer idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(spool), &indexer)
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(); err != nil {
		return nil, broken(err)
	}
	index, err := indexer.Index()
	if err != nil {
		return nil, broken(err)
	}
	return &pack{packfile.NewPackfileWithCache(index, nil, unshared{spool}, cache.NewObjectLRU(8*cache.MiByte), 0), index}, nil
}

// commit finds the one commit whose id starts with prefix. The id of an annotated tag stands for its commit.
func (p *pack) commit(prefix string) (*object.Commit, error) {
	entries, err := p.index.Entries()
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	var found *object.Commit
	for entry, end := entries.Next(); end == nil; entry, end = entries.Next() {
		if !strings.HasPrefix(entry.Hash.String(), prefix) {
			continue
		}
		switch commit, err := p.peel(entry.Hash); {
		case err != nil:
			return nil, broken(err)
		case commit != nil && found != nil:
			return nil, fmt.Errorf("more than one commit starts with %s: give the full id", prefix)
		case commit != nil:
			found = commit
		}
	}
	if found == nil {
		return nil, noCommit(prefix)
	}
	return found, nil
}

// peel returns nil for an object that leads to no commit.
func (p *pack) peel(id plumbing.Hash) (*object.Commit, error) {
	raw, err := p.Get(id)
	if err != nil {
		return nil, err
	}
	switch raw.Type() {
	case plumbing.CommitObject:
		return object.DecodeCommit(nil, raw)
	case plumbing.TagObject:
		tag, err := object.DecodeTag(nil, raw)
		if err != nil {
			return nil, err
		}
		return p.peel(tag.Target)
	default:
		return nil, nil
	}
}

func (p *pack) tree(id plumbing.Hash) (*object.Tree, error) {
	raw, err := p.Get(id)
	if err != nil {
		return nil, err
	}
	return object.DecodeTree(nil, raw)
}

func (p *pack) blob(id plumbing.Hash) (*object.Blob, error) {
	raw, err := p.Get(id)
	if err != nil {
		return nil, err
	}
	return object.DecodeBlob(raw)
}
