// Package chart renders Helm charts as `helm template` does, with no way out to files, the network or a cluster.
package chart

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/spokelet/spokelet/internal/manifest"
	"github.com/spokelet/spokelet/pkg/render/download"
	"github.com/spokelet/spokelet/pkg/render/fleet"
	"github.com/spokelet/spokelet/pkg/render/memo"
	"github.com/spokelet/spokelet/pkg/render/source"
)

// Chart is a chart's files, with those of its dependencies. It is unpacked only when it is rendered.
type Chart struct {
	// Digest covers all the files.
	Digest string

	unpacked func() (*node, error)
}

// Loader finds charts.
type Loader struct {
	Tree      *source.Tree
	Downloads *download.Client
	// Dir is the bundle's folder, from which paths start.
	Dir string
	// VendoredOnly makes it an error for a dependency to be missing from charts/.
	VendoredOnly bool
}

// files are by their names within a chart.
type files map[string][]byte

// Load reads or downloads a chart.
func (l Loader) Load(ctx context.Context, ref download.Ref) (*Chart, error) {
	var name string
	var content files
	var packed []byte
	var err error
	if ref.Remote() {
		packed, err = l.Downloads.Chart(ctx, ref)
	} else if name, err = l.Tree.Join(l.Dir, ref.Chart); err == nil {
		if strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz") {
			packed, err = l.Tree.Read(name)
		} else {
			content, err = l.folder(ctx, name, nil)
		}
	}
	if err != nil {
		return nil, err
	}
	parts := [][]byte{[]byte(name), packed}
	for _, file := range slices.Sorted(maps.Keys(content)) {
		parts = append(parts, []byte(file), content[file])
	}
	return &Chart{Digest: memo.Digest(parts...), unpacked: sync.OnceValues(func() (*node, error) {
		u := unpacker{}
		if content == nil {
			return u.archive(name, packed, 0)
		}
		return u.node(name, content, false, 0)
	})}, nil
}

// folder reads a chart in the repository. parents are the charts that led to it.
func (l Loader) folder(ctx context.Context, dir string, parents []string) (files, error) {
	if slices.Contains(parents, dir) || len(parents) > maxDepth {
		return nil, fmt.Errorf("%s: the chart depends on itself, or dependencies nest more than %d deep", dir, maxDepth)
	}
	description, err := l.Tree.Find(dir, manifest.IsChart)
	if err != nil {
		return nil, err
	} else if description == "" {
		return nil, fmt.Errorf("%s has no Chart.yaml", dir)
	}
	rules, err := l.helmIgnore(dir)
	if err != nil {
		return nil, err
	}
	top := dir
	if source.Contains(l.Dir, dir) {
		top = l.Dir
	}
	entries, err := l.Tree.Walk(top, dir, func(entry source.Entry) bool {
		name := source.Below(dir, entry.Path)
		if entry.IsDir() && !strings.Contains(name, "/") && !slices.Contains([]string{"templates", "charts", "crds"}, name) {
			if other, _ := l.Tree.Find(entry.Path, fleet.IsFile); other != "" {
				return true
			}
		}
		return fleet.IsFile(name) || rules.Ignore(name, entry)
	})
	if err != nil {
		return nil, err
	}
	content := files{}
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		name := source.Below(dir, entry.Path)
		if base := manifest.Canonical(path.Base(name)); slices.Contains(described, base) && ownName(name) == path.Base(name) {
			name = manifest.Canonical(name)
		}
		if content[name], err = l.read(entry.Path, ownName(name)); err != nil {
			return nil, err
		}
	}
	return content, l.addDependencies(ctx, dir, content, append(parents, dir))
}

// described are the YAML files that Helm reads by name.
var described = []string{"Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml", "requirements.lock"}

// ownName returns a file's name within the innermost chart that has it.
func ownName(name string) string {
	for {
		parts := strings.SplitN(name, "/", 3)
		if len(parts) < 3 || parts[0] != "charts" {
			return name
		}
		name = parts[2]
	}
}

// read decodes the files that are text to Helm. Others are data for .Files, and keep their bytes.
func (l Loader) read(name, own string) ([]byte, error) {
	if slices.Contains(described, own) || strings.HasPrefix(own, "templates/") {
		text, err := l.Tree.Text(name)
		return []byte(text), err
	}
	data, err := l.Tree.Read(name)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

func (l Loader) helmIgnore(dir string) (*ignore.Rules, error) {
	name, err := l.Tree.Find(dir, func(base string) bool { return base == ignore.HelmIgnore })
	var text string
	if name != "" {
		text, err = l.Tree.Text(name)
	}
	if err != nil {
		return nil, err
	}
	rules, err := ignore.Parse(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	rules.AddDefaults()
	return rules, nil
}
