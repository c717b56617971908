package auth

import (
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"
)

// Authority is a CA bundle that can change while it is in use. The zero value trusts nobody.
type Authority struct {
	pool atomic.Pointer[x509.CertPool]
	// last caches the latest success, so that repeated requests of one peer cost one signature check.
	last atomic.Pointer[verified]
}

// verified records that leaf was verified against pool. That holds until a certificate of its chain expires.
type verified struct {
	leaf  *x509.Certificate
	pool  *x509.CertPool
	until time.Time
}

// Set replaces the bundle. If the new one does not parse, the old one stays in use.
func (a *Authority) Set(bundle []byte) error {
	pool, err := cert.NewPoolFromBytes(bundle)
	if err == nil {
		a.pool.Store(pool)
	}
	return err
}

// Clear removes the bundle, so that no certificate is trusted.
func (a *Authority) Clear() { a.pool.Store(nil) }

// Pool returns the bundle. It is never nil, which would mean the system's roots.
func (a *Authority) Pool() *x509.CertPool {
	if pool := a.pool.Load(); pool != nil {
		return pool
	}
	return x509.NewCertPool()
}

// Verify checks that a peer's chain starts with a client certificate that is valid now.
func (a *Authority) Verify(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return errors.New("no certificate was presented")
	}
	pool := a.Pool()
	last := a.last.Load()
	if last != nil && last.pool == pool && last.leaf.Equal(chain[0]) && time.Now().Before(last.until) {
		return nil
	}
	opts := x509.VerifyOptions{
		Roots: pool, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		opts.Intermediates.AddCert(intermediate)
	}
	paths, err := chain[0].Verify(opts)
	if err != nil {
		return err
	}
	first := slices.MinFunc(paths[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	a.last.Store(&verified{leaf: chain[0], pool: pool, until: first.NotAfter})
	return nil
}

// Authenticator verifies the client certificate of each request, and not only
// of each connection, which may outlive both the certificate and the CA. It
// then asks identify who is calling; nil means nobody.
func (a *Authority) Authenticator(identify func(*x509.Certificate, http.Header) user.Info) authenticator.Request {
	return authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
			return nil, false, nil
		}
		if err := a.Verify(r.TLS.PeerCertificates); err != nil {
			return nil, false, err
		}
		caller := identify(r.TLS.PeerCertificates[0], r.Header)
		return &authenticator.Response{User: caller}, caller != nil, nil
	})
}
