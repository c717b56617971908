package repos

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
)

// maxKnown bounds the inputs of single clusters that each request lists.
const maxKnown = 1000

// spool keeps rendered contents on disk, by input. One is in memory only while some cluster is being served it.
type spool struct {
	dir string

	mu      sync.Mutex
	entries map[string]*spooled
	// limit is the number of entries past which unused ones are looked for.
	limit int
}

type spooled struct {
	uses   int
	loaded weak.Pointer[bundle.Content]
}

func newSpool(dir string) *spool { return &spool{dir: dir, entries: map[string]*spooled{}} }

func (s *spool) path(input string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%x", sha256.Sum256([]byte(input))))
}

// put keeps an input's first content, so that all clusters get the same random values.
func (s *spool) put(input string, content bundle.Content) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[input] != nil {
		return nil
	}
	data, err := json.Marshal(content)
	if err == nil {
		err = os.MkdirAll(s.dir, 0o700)
	}
	if err == nil {
		err = os.WriteFile(s.path(input), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("keep what was rendered: %w", err)
	}
	s.entries[input] = &spooled{}
	return nil
}

// get returns nil for a content that must be rendered again.
func (s *spool) get(input string) *bundle.Content {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[input]
	if entry == nil {
		return nil
	}
	content := entry.loaded.Value()
	if content == nil {
		if data, err := os.ReadFile(s.path(input)); err != nil || json.Unmarshal(data, &content) != nil {
			delete(s.entries, input)
			return nil
		}
		entry.loaded = weak.Make(content)
	}
	return content
}

// use counts one more cluster for an input, and reports whether its content is here.
func (s *spool) use(input string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[input]
	if entry != nil {
		entry.uses++
	}
	return entry != nil
}

// known lists the inputs that another cluster is likely to have too.
func (s *spool) known() (inputs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for input, entry := range s.entries {
		if entry.uses > 1 || len(s.entries) <= maxKnown {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// due makes the spool count as crowded.
func (s *spool) due() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = 0
}

func (s *spool) crowded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries) > s.limit
}

func (s *spool) keepOnly(inputs sets.Set[string]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for input := range s.entries {
		if !inputs.Has(input) {
			delete(s.entries, input)
			_ = os.Remove(s.path(input))
		}
	}
	s.limit = 2*len(s.entries) + 100
}
