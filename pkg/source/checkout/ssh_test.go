package checkout

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	sshd "github.com/gliderlabs/ssh"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/spokelet/spokelet/internal/gitserver"
	"github.com/spokelet/spokelet/pkg/source"
)

type sshServer struct {
	remote      source.Remote
	address     string
	hostKey     ssh.PublicKey
	connections chan net.Conn
}

func newKey(t *testing.T, passphrase string) (ssh.Signer, string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	require.NoError(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// ssh serves r through the real git upload-pack. The repository "silent" never answers.
func (r repo) ssh(version2 bool) sshServer {
	host, _ := newKey(r.t, "")
	user, private := newKey(r.t, "")
	// A client prefers this kind of key, which known_hosts lacks.
	second, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(r.t, err)
	unlisted, err := ssh.NewSignerFromKey(second)
	require.NoError(r.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	s := sshServer{address: listener.Addr().String(), hostKey: host.PublicKey(), connections: make(chan net.Conn, 100)}
	server := &sshd.Server{
		HostSigners:  []sshd.Signer{unlisted, host},
		ConnCallback: func(_ sshd.Context, conn net.Conn) net.Conn { s.connections <- conn; return conn },
		PublicKeyHandler: func(ctx sshd.Context, key sshd.PublicKey) bool {
			return ctx.User() == "git" && sshd.KeysEqual(key, user.PublicKey())
		},
		Handler: func(session sshd.Session) {
			words := session.Command()
			if !assert.Len(r.t, words, 2) || words[1] == "/silent" {
				<-session.Context().Done()
				return
			}
			cmd := exec.Command("git", "upload-pack", r.Path(words[1]))
			cmd.Env, cmd.Stdout, cmd.Stderr = r.Env(), session, session.Stderr()
			if version2 {
				cmd.Env = append(cmd.Env, session.Environ()...)
			}
			if stdin, err := cmd.StdinPipe(); assert.NoError(r.t, err) {
				go func() { _, _ = io.Copy(stdin, session); _ = stdin.Close() }()
				_ = cmd.Run()
			}
		},
	}
	go func() { _ = server.Serve(listener) }()
	r.t.Cleanup(func() { _ = server.Close() })
	s.remote = source.Remote{URL: "ssh://" + s.address + "/r", Credentials: secret(
		"ssh-privatekey", strings.ReplaceAll(private, "\n", "\r\n"),
		"known_hosts", "# a comment\r\n"+knownhosts.Line([]string{s.address}, s.hostKey)+"\r\n\r\n",
	)}
	return s
}

func (s sshServer) with(key, value string) source.Remote {
	remote := s.remote
	remote.Credentials = secret("ssh-privatekey", string(remote.Credentials["ssh-privatekey"]), "known_hosts", string(remote.Credentials["known_hosts"]), key, value)
	return remote
}

func TestSSHKeys(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gitserver.Options{})
	r.commit("main", files{"a": "1"})
	s := r.ssh(true)
	line := knownhosts.Line([]string{s.address}, s.hostKey)
	hashed := knownhosts.HashHostname(knownhosts.Normalize(s.address)) + " " + string(ssh.MarshalAuthorizedKey(s.hostKey))
	assert.Equal(t, files{"a": "1"}, fetched(t, s.with("known_hosts", hashed)))

	other, otherPrivate := newKey(t, "")
	_, locked := newKey(t, "passphrase")
	for _, c := range []struct{ key, value, want string }{
		{"known_hosts", "", "ssh-keyscan -p"},
		{"known_hosts", "nonsense", "known_hosts cannot be read"},
		{"known_hosts", knownhosts.Line([]string{"example.com"}, s.hostKey), "is not in known_hosts"},
		{"known_hosts", knownhosts.Line([]string{s.address}, other.PublicKey()), "differs from the one in known_hosts"},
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
	require.Len(t, s.connections, 1)
	require.NoError(t, (<-s.connections).Close())
	assert.Equal(t, files{"a": "1"}, fetched(t, s.remote), "a connection that the server closed is replaced")

	remote := s.remote
	remote.URL = "ssh://" + s.address + "/it's a $name"
	refused(t, remote, "it's a $name.git' does not appear to be a git repository")

	remote.URL = "ssh://" + s.address + "/silent"
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := source.Resolve(ctx, remote)
	require.ErrorContains(t, err, "did not answer in time")
}
