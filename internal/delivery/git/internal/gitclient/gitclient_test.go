package gitclient

import (
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseURLGivesSSHItsParts(t *testing.T) {
	for raw, want := range map[string][3]string{
		"git@example.com:org/repo.git":        {"git", "example.com", "org/repo.git"},
		"example.com:/srv/repo":               {"", "example.com", "/srv/repo"},
		"git@[::1]:repo":                      {"git", "[::1]", "repo"},
		"ssh://me@example.com:2222/org/a%20b": {"me", "example.com:2222", "/org/a b"},
		"ssh://example.com/~me/repo":          {"", "example.com", "~me/repo"},
	} {
		u, err := ParseURL(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, "ssh", u.Scheme, raw)
		assert.Equal(t, want, [3]string{u.User.Username(), u.Host, u.Path}, raw)
	}
}

func TestOnlyTLSAndLoopbackAreSafeForCredentials(t *testing.T) {
	for raw, want := range map[string]bool{
		"https://example.com/r": true, "http://127.0.0.1:80/r": true, "http://[::1]/r": true, "http://localhost/r": true,
		"http://example.com/r": false, "http://192.0.2.1/r": false, "http://localhost.example.com/r": false, "http://127.0.0.1.example.com/r": false,
	} {
		u, err := url.Parse(raw)
		require.NoError(t, err)
		assert.Equal(t, want, safeForCredentials(u), raw)
	}
}

type fakeConnection struct {
	connection
	closed atomic.Bool
}

func (l *fakeConnection) close() { l.closed.Store(true) }

func TestPoolClosesIdleAndOldConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pool
		var unused, polled fakeConnection
		p.put(newPooled([32]byte{1}, &unused))
		p.put(newPooled([32]byte{2}, &polled))
		for range maxAge/(15*time.Second) - 1 {
			time.Sleep(15 * time.Second)
			l := p.take([32]byte{2})
			require.NotNil(t, l)
			require.Nil(t, p.take([32]byte{2}), "a connection serves one session at a time")
			p.put(l)
		}
		assert.True(t, unused.closed.Load())
		assert.False(t, polled.closed.Load())
		time.Sleep(15 * time.Second)
		synctest.Wait()
		assert.True(t, polled.closed.Load())
		assert.Empty(t, p.connections)
	})
}
