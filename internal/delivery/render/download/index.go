package download

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// sectionEnd finds the first line that is not part of one chart's entries.
var sectionEnd = regexp.MustCompile(`\n( {0,2}[^\s#-])`)

type indexEntry struct {
	Version, Digest string
	URLs            []string
}

func (s *session) fromIndex(ctx context.Context, ref Ref) ([]byte, error) {
	if ref.Chart == "" {
		return nil, errors.New("helm.chart must name one of its charts")
	}
	address := s.origin.JoinPath("index.yaml")
	data, err := s.indexes.Get(address.String(), func() ([]byte, error) { return s.get(ctx, address, maxIndexMiB) })
	if err != nil {
		return nil, err
	}
	entry, err := findEntry(data, ref)
	if err != nil {
		return nil, err
	}
	file, err := address.Parse(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	if file.Scheme == "oci" {
		registry, err := s.session(file)
		if err != nil {
			return nil, err
		}
		defer registry.transport.CloseIdleConnections()
		if file.Host != s.origin.Host {
			registry.trusted = nil
		}
		return registry.fromRegistry(ctx, Ref{Version: entry.Version})
	}
	if file.RawQuery == "" && file.Host == address.Host {
		file.RawQuery = address.RawQuery
	}
	// The digest is only a key: Helm does not check it, so some repositories have it wrong.
	return s.cached(func() ([]byte, error) { return s.archive(ctx, file) }, file.String(), entry.Version, entry.Digest)
}

func findEntry(data []byte, ref Ref) (indexEntry, error) {
	var index struct{ Entries map[string][]indexEntry }
	if err := yaml.Unmarshal(section(data, ref.Chart), &index); err != nil {
		return indexEntry{}, errors.New("index.yaml is not the index of a chart repository")
	}
	entries := slices.DeleteFunc(index.Entries[ref.Chart], func(e indexEntry) bool { return len(e.URLs) == 0 })
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("it has no chart %q", ref.Chart)
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	i, err := pick(versions, ref.Version)
	if err != nil {
		return indexEntry{}, fmt.Errorf("chart %q: %w", ref.Chart, err)
	}
	return entries[i], nil
}

// section cuts an index in Helm's own layout down to one chart. Parsed whole,
// the index of a large repository takes more memory than a task has.
func section(index []byte, chart string) []byte {
	heading := "\n  " + chart + ":\n"
	_, rest, found := bytes.Cut(index, []byte(heading))
	if !found {
		return index
	}
	if end := sectionEnd.FindIndex(rest); end != nil {
		rest = rest[:end[0]]
	}
	return append([]byte("entries:"+heading), rest...)
}
