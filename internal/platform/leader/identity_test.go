package leader

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLocalIdentity(t *testing.T) {
	take := func(dir string) (string, func()) {
		identity, release, err := LocalIdentity(dir, "election")
		require.NoError(t, err)
		t.Cleanup(release)
		return identity, release
	}
	dir := t.TempDir()
	first, end := take(dir)
	second, _ := take(dir)
	otherUser, _ := take(t.TempDir())
	assert.NotEqual(t, first, second)
	assert.NotEqual(t, first, otherUser)
	end()
	successor, _ := take(dir)
	assert.Equal(t, first, successor)
}
