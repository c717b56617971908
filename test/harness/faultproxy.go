package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// Answer is what a FaultProxy does with a request. The zero value passes it on.
type Answer struct {
	// Code is a status to answer with, in the API server's words.
	Code int
	// Lost lets the request take effect first. Without a Code, its stream is then reset.
	Lost bool
}

// FaultProxy stands in front of a sandbox's API server, with that server's own
// key. It passes each request on as the user who made it, watches and upgrades
// too, unless it is told to fail it.
type FaultProxy struct {
	*Wire
	// URL is the address to use in place of the server's.
	URL string

	cluster *sandbox.Cluster
	roots   *x509.CertPool
	server  *http.Server
	forward *httputil.ReverseProxy

	mu         sync.Mutex
	rule       func(*http.Request) Answer
	skew       time.Duration
	transports map[string]*http.Transport // by the caller's subject
}

// NewFaultProxy starts a proxy on loopback.
func NewFaultProxy(ctx context.Context, cluster *sandbox.Cluster) (*FaultProxy, error) {
	target, err := url.Parse(cluster.URL)
	if err != nil {
		return nil, err
	}
	serving, err := tls.LoadX509KeyPair(filepath.Join(cluster.Dir, "pki", "apiserver.crt"),
		filepath.Join(cluster.Dir, "pki", "apiserver.key"))
	if err != nil {
		return nil, err
	}
	port, err := sandbox.FreePort()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	p := &FaultProxy{
		Wire: newWire(listener), URL: "https://" + listener.Addr().String(),
		cluster: cluster, roots: x509.NewCertPool(), transports: map[string]*http.Transport{},
	}
	p.roots.AppendCertsFromPEM(cluster.CA)
	quiet := log.New(io.Discard, "", 0)
	p.forward = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1, ErrorLog: quiet,
	}
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.serve), ErrorLog: quiet,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{serving}, ClientAuth: tls.RequestClientCert},
	}
	go func() { _ = p.server.ServeTLS(p.Wire, "", "") }() // until Close
	return p, nil
}

// Intercept has rule decide for each request from now on. nil passes all.
func (p *FaultProxy) Intercept(rule func(*http.Request) Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Skew makes heartbeats look as if the agent's clock were off by so much.
func (p *FaultProxy) Skew(by time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.skew = by
}

// Close stops the proxy.
func (p *FaultProxy) Close() {
	p.Cut()
	_ = p.server.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
}

func (p *FaultProxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	rule, skew := p.rule, p.skew
	p.mu.Unlock()
	var answer Answer
	if rule != nil {
		answer = rule(r)
	}
	if answer != (Answer{}) {
		p.hits.Add(1)
	}
	if skew != 0 && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/leases/"+ocm.LeaseName) &&
		shiftBeat(r, skew) != nil {
		answer = Answer{Code: http.StatusBadRequest}
	}
	forward := *p.forward
	var err error
	if forward.Transport, err = p.transportFor(r.TLS.PeerCertificates); err != nil {
		answer = Answer{Code: http.StatusUnauthorized}
	}
	switch {
	case answer == Answer{}:
		forward.ServeHTTP(w, r)
		return
	case answer.Lost:
		forward.ServeHTTP(httptest.NewRecorder(), r)
	}
	if answer.Code == 0 {
		panic(http.ErrAbortHandler)
	}
	refuse(w, r, answer.Code)
}

// transportFor returns connections on which the API server sees the caller's
// user and groups. A caller with no certificate has its token passed on.
func (p *FaultProxy) transportFor(chain []*x509.Certificate) (*http.Transport, error) {
	subject := ""
	if len(chain) > 0 {
		if _, err := chain[0].Verify(
			x509.VerifyOptions{Roots: p.roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}},
		); err != nil {
			return nil, err
		}
		subject = chain[0].Subject.String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transports[subject] == nil {
		config := &tls.Config{RootCAs: p.roots}
		if subject != "" {
			certPEM, keyPEM, issueErr := p.cluster.IssueCertificate(chain[0].Subject.CommonName, chain[0].Subject.Organization,
				time.Now().AddDate(1, 0, 0))
			pair, err := tls.X509KeyPair(certPEM, keyPEM)
			if err != nil {
				return nil, errors.Join(issueErr, err)
			}
			config.Certificates = []tls.Certificate{pair}
		}
		p.transports[subject] = &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	}
	return p.transports[subject], nil
}

func shiftBeat(r *http.Request, by time.Duration) error {
	var lease coordinationv1.Lease
	if err := json.NewDecoder(r.Body).Decode(&lease); err != nil {
		return err
	}
	lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(by)))
	body, err := json.Marshal(lease)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return err
}

func refuse(w http.ResponseWriter, r *http.Request, code int) {
	wait := 0
	if code == http.StatusTooManyRequests {
		wait = 1
		w.Header().Set("Retry-After", strconv.Itoa(wait))
	}
	status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "a fault of the test", wait,
		false).ErrStatus
	status.Kind, status.APIVersion = "Status", "v1"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status) // the caller may be gone
}
