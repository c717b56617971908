package repofs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	ignoreFile = ".fleetignore"
	// maxEntries also ends a walk that links make endless.
	maxEntries = 100_000
)

// Entry is a file or a folder. For a link, FileInfo is that of its target.
type Entry struct {
	Path string
	fs.FileInfo
}

// Hidden reports whether the entry's name starts with a dot.
func (e Entry) Hidden() bool { return strings.HasPrefix(e.Name(), ".") }

// Walk returns all below dir, in order of name, less what skip or a .fleetignore
// leaves out. Of those above dir, the .fleetignore files from top down count.
func (t *Tree) Walk(top, dir string, skip func(Entry) bool) ([]Entry, error) {
	found, _, err := t.Survey(top, dir, skip)
	return found, err
}

// Survey is Walk, and also returns what a .fleetignore leaves out, without what is below that.
func (t *Tree) Survey(top, dir string, skip func(Entry) bool) (found, ignored []Entry, err error) {
	if _, err := t.list(dir); err != nil {
		return nil, nil, err
	}
	w := walker{tree: t, skip: skip}
	var inherited []rule
	for above := dir; above != top && Contains(top, above); {
		above = path.Dir(above)
		rules, err := t.rules(above)
		if err != nil {
			return nil, nil, err
		}
		inherited = append(inherited, rules...)
	}
	err = w.walk(dir, inherited, nil)
	return w.found, w.ignored, err
}

// Contains reports whether name is dir or lies below it.
func Contains(dir, name string) bool {
	return dir == "." && filepath.IsLocal(name) || name == dir || strings.HasPrefix(name, dir+"/")
}

// Below returns name relative to dir, which contains it.
func Below(dir, name string) string {
	if dir == "." {
		return name
	}
	return strings.TrimPrefix(name, dir+"/")
}

type walker struct {
	tree           *Tree
	skip           func(Entry) bool
	found, ignored []Entry
	seen           int
}

func (w *walker) walk(dir string, inherited []rule, parents []fs.FileInfo) error {
	infos, err := w.tree.list(dir)
	if err != nil {
		return err
	}
	rules, err := w.tree.rules(dir)
	if err != nil {
		return err
	}
	rules = append(rules, inherited...)
	if w.seen += len(infos); w.seen > maxEntries {
		return fmt.Errorf("%s: more than %d files and folders; deliver narrower paths", dir, maxEntries)
	}
	for _, info := range infos {
		entry := Entry{path.Join(dir, info.Name()), info}
		var broken error
		if info.Mode()&fs.ModeSymlink != 0 && !w.tree.inLFS(entry.Path) {
			if info, broken = w.tree.stat(entry.Path); broken == nil {
				entry.FileInfo = info
			}
		}
		switch {
		case slices.ContainsFunc(rules, entry.matches):
			w.ignored = append(w.ignored, entry)
			continue
		case entry.Name() == ".git", w.skip(entry):
			continue
		case broken != nil:
			// It may have led to a folder, whose objects would vanish without a word.
			return fmt.Errorf("%w; to do without it, list it in %s", w.tree.unreachable(entry.Path, broken), ignoreFile)
		}
		w.found = append(w.found, entry)
		if !entry.IsDir() {
			continue
		}
		if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
			return fmt.Errorf("%s: a link leads to a folder above itself; remove it, or list it in %s", entry.Path, ignoreFile)
		}
		if err := w.walk(entry.Path, rules, append(parents, info)); err != nil {
			return err
		}
	}
	return nil
}

// rule is a line of the .fleetignore in dir.
type rule struct {
	dir, glob             string
	anchored, onlyFolders bool
}

func (t *Tree) rules(dir string) ([]rule, error) {
	name, err := t.Find(dir, func(base string) bool { return base == ignoreFile })
	if name == "" {
		return nil, err
	}
	text, err := t.Text(name)
	if err != nil {
		return nil, err
	}
	var rules []rule
	for i, line := range strings.Split(text, "\n") {
		glob := strings.TrimRight(line, " \t")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		if glob[0] == '!' {
			return nil, fmt.Errorf("%s:%d: ! cannot take back an earlier line; list only what to leave out", name, i+1)
		}
		if _, err := path.Match(glob, ""); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
		r := rule{dir: dir, glob: strings.TrimPrefix(glob, "**/")}
		for _, ending := range []string{"/**", "/*", "/"} {
			if folder, ok := strings.CutSuffix(r.glob, ending); ok {
				r.glob, r.onlyFolders = folder, true
			}
		}
		r.anchored = strings.Contains(r.glob, "/")
		r.glob = path.Clean(strings.TrimPrefix(r.glob, "/"))
		rules = append(rules, r)
	}
	return rules, nil
}

func (e Entry) matches(r rule) bool {
	name := path.Base(e.Path)
	if r.anchored {
		name = Below(r.dir, e.Path)
	}
	matched, _ := path.Match(r.glob, name)
	// A link that leads nowhere may stand for a folder, as that of a submodule does.
	return matched && (!r.onlyFolders || !e.Mode().IsRegular())
}

// Folders returns the folders that a glob matches. A wildcard matches no hidden one.
func (t *Tree) Folders(glob string) ([]string, error) {
	if !strings.ContainsAny(glob, `*?[\`) {
		_, err := t.list(glob)
		return []string{glob}, err
	}
	matches := []string{"."}
	for part := range strings.SplitSeq(glob, "/") {
		var next []string
		for _, dir := range matches {
			infos, err := t.list(dir)
			if err != nil {
				return nil, err
			}
			for _, info := range infos {
				matched, err := path.Match(part, info.Name())
				if err != nil {
					return nil, err
				}
				name := path.Join(dir, info.Name())
				if !matched || info.Name()[0] == '.' && part[0] != '.' || info.Mode().IsRegular() || t.inLFS(name) {
					continue
				}
				if _, target, err := t.Resolve(name); err != nil {
					return nil, err
				} else if target.IsDir() {
					next = append(next, name)
				}
			}
		}
		if matches = next; len(matches) > maxEntries {
			return nil, fmt.Errorf("matches more than %d folders", maxEntries)
		}
	}
	return matches, nil
}
