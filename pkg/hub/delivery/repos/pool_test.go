package repos

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlowTasksMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, started := NewPool(nil, nil), time.Now()
		for i := range quickTasks + 1 {
			leave, err := pool.enter(t.Context())
			require.NoError(t, err)
			t.Cleanup(leave)
			assert.Equal(t, time.Duration(i/quickTasks)*patience, time.Since(started))
		}
	})
}

func TestOnlyDeadHubsFoldersAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	live, next, dead := NewPool(nil, nil), NewPool(nil, nil), filepath.Join(os.TempDir(), dirPrefix+"dead")
	require.NoError(t, live.prepare())
	require.NoError(t, os.Mkdir(dead, 0o700))
	for _, dir := range []string{live.dir, dead} {
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Hour)))
	}
	require.NoError(t, next.prepare())
	assert.DirExists(t, live.dir)
	assert.NoDirExists(t, dead)
	live.Close()
	next.Close()
	assert.NoDirExists(t, live.dir)
}
