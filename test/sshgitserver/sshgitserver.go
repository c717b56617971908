// Package sshgitserver serves a gitserver's repositories through SSH and the real
// git upload-pack, on loopback. It is a separate package so that only tests link an
// SSH server.
package sshgitserver

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"net"
	"os/exec"
	"testing"

	sshd "github.com/gliderlabs/ssh"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/spokelet/spokelet/internal/demo/gitserver"
)

// Server accepts the user git with PrivateKey. Its repository "silent" never answers.
type Server struct {
	Address, PrivateKey string
	HostKey             ssh.PublicKey
	// Connections receives the first hundred connections that the server accepts.
	Connections chan net.Conn
}

// NewKey returns a key, and its file as ssh-keygen writes it.
func NewKey(t *testing.T, passphrase string) (ssh.Signer, string) {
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

// Start serves until the test ends. Without version2 it speaks only version 0 of Git's protocol.
func Start(t *testing.T, repos *gitserver.Server, version2 bool) Server {
	t.Helper()
	host, _ := NewKey(t, "")
	user, private := NewKey(t, "")
	// A client prefers this type of key, so it must ask for the type of HostKey to be offered that one.
	second, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	unlisted, err := ssh.NewSignerFromKey(second)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := Server{
		Address: listener.Addr().String(), PrivateKey: private, HostKey: host.PublicKey(),
		Connections: make(chan net.Conn, 100),
	}
	server := &sshd.Server{
		HostSigners: []sshd.Signer{unlisted, host},
		ConnCallback: func(_ sshd.Context, conn net.Conn) net.Conn {
			select {
			case s.Connections <- conn:
			default:
			}
			return conn
		},
		PublicKeyHandler: func(ctx sshd.Context, key sshd.PublicKey) bool {
			return ctx.User() == "git" && sshd.KeysEqual(key, user.PublicKey())
		},
		Handler: func(session sshd.Session) {
			words := session.Command()
			if !assert.Len(t, words, 2) || words[1] == "/silent" {
				<-session.Context().Done()
				return
			}
			cmd := exec.Command("git", "upload-pack", repos.Path(words[1]))
			cmd.Env, cmd.Stdout, cmd.Stderr = repos.Env(), session, session.Stderr()
			if version2 {
				cmd.Env = append(cmd.Env, session.Environ()...)
			}
			if stdin, err := cmd.StdinPipe(); assert.NoError(t, err) {
				go func() { _, _ = io.Copy(stdin, session); _ = stdin.Close() }()
				_ = cmd.Run()
			}
		},
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}
