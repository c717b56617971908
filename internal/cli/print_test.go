package cli

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShellReadsTheSameWords(t *testing.T) {
	words := []string{
		"plain", "", "two words", "it's", "$HOME", "`echo x`", "a;b", "*", "~", "=x", "https://[::1]:6443/?a&b",
		"line\nend\n", `back\slash`,
	}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+shellWords(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))
}

func TestTableNeutralisesControlCharacters(t *testing.T) {
	var out strings.Builder
	p := printer{out: &out}
	require.NoError(t, p.table([]string{"A", "B"}, [][]string{{"é\t\n", "\x1b[2J\u009b\u202e"}, {"x", ""}}))
	assert.Equal(t, "A     B\né     \ufffd[2J\ufffd\ufffd\nx\n", out.String())
}
