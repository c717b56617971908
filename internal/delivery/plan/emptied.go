package plan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// A mark stands for a file's name in a work's annotation.
const (
	markBytes = 4
	maxMarks  = 4000
)

func markOf(file string) []byte {
	sum := sha256.Sum256([]byte(file))
	return sum[:markBytes]
}

// marksOf returns worksummary.Written.Files.
func marksOf(files map[string]bool) (marks []byte) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if files[name] && len(marks) < maxMarks*markBytes {
			marks = append(marks, markOf(name)...)
		}
	}
	return marks
}

// emptied holds a bundle back if it would lose an object while a file that gave it
// something gives nothing. A failed redirect or download looks like that, and a removal need not.
func emptied(drafts []*draft, content *bundle.Content) *Wait {
	for _, d := range drafts {
		if d.loses == "" {
			continue
		}
		before := slices.Collect(slices.Chunk(d.old.view.Written.Files, markBytes))
		for _, name := range slices.Sorted(maps.Keys(content.Files)) {
			if content.Files[name] {
				continue
			}
			if mark := markOf(name); slices.ContainsFunc(before, func(other []byte) bool { return bytes.Equal(mark, other) }) {
				return &Wait{
					v1alpha1.StateFailed,
					fmt.Sprintf("%s gives nothing any more, and %s would be deleted: restore the file, or delete it if you mean that",
						name, d.loses),
				}
			}
		}
	}
	return nil
}
