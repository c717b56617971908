package sandbox

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFlagReplacesOnlyItsNamesake(t *testing.T) {
	require.Equal(t,
		[]string{"--mode-file=x", "--mode=b", "--port", "2"},
		overrideFlags([]string{"--mode=a", "--mode-file=x", "--port=1"}, []string{"--mode=b", "--port", "2"}))
}
