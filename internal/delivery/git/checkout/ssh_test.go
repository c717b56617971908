package checkout

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/demo/gitserver"
	"github.com/spokelet/spokelet/test/sshgitserver"
)

type sshServer struct {
	sshgitserver.Server
	remote git.Remote
}

func (r repo) ssh(version2 bool) sshServer {
	s := sshgitserver.Start(r.t, r.Server, version2)
	return sshServer{s, git.Remote{URL: "ssh://" + s.Address + "/r", Credentials: secret(
		"ssh-privatekey", strings.ReplaceAll(s.PrivateKey, "\n", "\r\n"),
		"known_hosts", "# a comment\r\n"+knownhosts.Line([]string{s.Address}, s.HostKey)+"\r\n\r\n",
	)}}
}

func (s sshServer) with(key, value string) git.Remote {
	remote := s.remote
	remote.Credentials = secret("ssh-privatekey", string(remote.Credentials["ssh-privatekey"]), "known_hosts",
		string(remote.Credentials["known_hosts"]), key, value)
	return remote
}

func TestSSHKeys(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	s := r.ssh(true)
	line := knownhosts.Line([]string{s.Address}, s.HostKey)
	hashed := knownhosts.HashHostname(knownhosts.Normalize(s.Address)) + " " + string(ssh.MarshalAuthorizedKey(s.HostKey))
	assert.Equal(t, files{"a": "1"}, fetched(t, s.with("known_hosts", hashed)))

	other, otherPrivate := sshgitserver.NewKey(t, "")
	_, locked := sshgitserver.NewKey(t, "passphrase")
	for _, c := range []struct{ key, value, want string }{
		{"known_hosts", "", "ssh-keyscan -p"},
		{"known_hosts", "nonsense", "known_hosts cannot be read"},
		{"known_hosts", knownhosts.Line([]string{"example.com"}, s.HostKey), "is not in known_hosts"},
		{"known_hosts", knownhosts.Line([]string{s.Address}, other.PublicKey()), "differs from the one in known_hosts"},
		{"known_hosts", line + "\n@revoked " + line, "revoked"},
		{"ssh-privatekey", "", "needs a private key"},
		{"ssh-privatekey", string(ssh.MarshalAuthorizedKey(other.PublicKey())), "not a private key"},
		{"ssh-privatekey", locked, "has a passphrase"},
		{"ssh-privatekey", otherPrivate, "did not let in the key " + ssh.FingerprintSHA256(other.PublicKey())},
		{"username", "someone", "did not let in"},
	} {
		refused(t, s.with(c.key, c.value), c.want)
	}
}

func TestSSHConnections(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	s := r.ssh(true)
	for range 3 {
		fetched(t, s.remote)
	}
	require.Len(t, s.Connections, 1)
	require.NoError(t, (<-s.Connections).Close())
	assert.Equal(t, files{"a": "1"}, fetched(t, s.remote), "a connection that the server closed is replaced")

	remote := s.remote
	remote.URL = "ssh://" + s.Address + "/it's a $name"
	refused(t, remote, "it's a $name.git' does not appear to be a git repository")

	remote.URL = "ssh://" + s.Address + "/silent"
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := git.Resolve(ctx, remote)
	require.ErrorContains(t, err, "did not answer in time")
}
