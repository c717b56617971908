package leader

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// LocalIdentity names a process that is not a pod. It locks the first free
// file of the election in dir, which holds a random name. So two live
// processes differ, and one that replaces a killed process gets its name.
func LocalIdentity(dir, election string) (identity string, release func(), err error) {
	host, err := os.Hostname()
	if err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	sum := sha256.Sum256([]byte(election))
	for slot := 0; ; slot++ {
		path := filepath.Join(dir, fmt.Sprintf("%x-%d", sum[:8], slot))
		lock := flock.New(path + ".lock")
		if locked, err := lock.TryLock(); err != nil {
			return "", nil, err
		} else if !locked {
			continue
		}
		name, _ := os.ReadFile(path) // an unreadable name is replaced
		if len(name) == 0 {
			name = []byte(rand.Text()[:8])
			err = os.WriteFile(path, name, 0o600)
		}
		return host + "_" + string(name), func() { _ = lock.Unlock() }, err
	}
}
