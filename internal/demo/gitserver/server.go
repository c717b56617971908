// Package gitserver serves Git repositories on loopback through the real
// git http-backend, for tests, the benchmark and the demo. It reads none of
// the user's Git configuration.
package gitserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// Options say how a server is reached.
type Options struct {
	// TLS serves HTTPS, with a CA that is created for this server.
	TLS bool
	// Username and Password, if either is set, are required in every request.
	Username, Password string
}

// Server is a running Git server.
type Server struct {
	// CA is PEM, and empty without TLS.
	CA []byte

	dir, git, base string
	options        Options
	http           *http.Server
	// writing is held while a commit is made.
	writing sync.Mutex
}

// Start serves the repositories in dir, which it creates.
func Start(dir string, options Options) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("a Git server needs the program git: install it (%w)", err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{dir: dir, git: git, options: options}
	s.http = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	scheme, serve := "http", s.http.Serve
	if options.TLS {
		if err := s.createCertificate(); err != nil {
			return nil, err
		}
		scheme, serve = "https", func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.base = scheme + "://" + listener.Addr().String()
	go func() { _ = serve(listener) }()
	return s, nil
}

// URL is where a repository is cloned from.
func (s *Server) URL(repo string) string { return s.base + "/" + repo + ".git" }

// Close stops serving. The repositories stay.
func (s *Server) Close() { _ = s.http.Close() }

// ServeHTTP answers a Git client.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	want := s.options.Username + ":" + s.options.Password
	if want != ":" && subtle.ConstantTimeCompare([]byte(user+":"+password), []byte(want)) != 1 {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "wrong user name or password", http.StatusUnauthorized)
		return
	}
	backend := cgi.Handler{
		Path: s.git, Args: []string{"http-backend"}, Dir: s.dir,
		Env:    append(s.Env(), "GIT_PROJECT_ROOT="+s.dir, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard, Logger: s.http.ErrorLog,
	}
	backend.ServeHTTP(w, r)
}

// createCertificate makes a self-signed certificate, which clients use as their CA.
func (s *Server) createCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Git server on loopback"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	s.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	s.http.TLSConfig = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	return nil
}
