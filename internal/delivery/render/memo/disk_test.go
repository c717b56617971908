package memo

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTrimRemovesWhatWasUsedLongestAgo(t *testing.T) {
	disk := &Disk{Dir: filepath.Join(t.TempDir(), "cache")}
	for i, key := range []string{"new", "old", "oldest"} {
		disk.Put(key, nil)
		name := filepath.Join(disk.Dir, key)
		require.NoError(t, os.Truncate(name, maxDiskBytes/2))
		require.NoError(t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Duration(i+1)*time.Hour)))
	}
	_, found := disk.Get("oldest")
	require.True(t, found)
	disk.Trim()
	assert.FileExists(t, filepath.Join(disk.Dir, "new"))
	assert.FileExists(t, filepath.Join(disk.Dir, "oldest"))
	assert.NoFileExists(t, filepath.Join(disk.Dir, "old"))
}
