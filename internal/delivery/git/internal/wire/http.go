package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	service    = "git-upload-pack"
	refsPath   = "/info/refs"
	maxHeaders = 256 << 10
)

type httpLink struct{ client *http.Client }

func dialHTTP(_ context.Context, r remote) (link, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(r.ca) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(r.ca) {
			return nil, errors.New("the repository's caBundle holds no certificate: give PEM, which starts with -----BEGIN CERTIFICATE-----")
		}
		config.RootCAs = roots
	}
	return httpLink{&http.Client{CheckRedirect: sameOrigin, Transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    15 * time.Second,
		ForceAttemptHTTP2:      true,
		IdleConnTimeout:        maxIdle,
		MaxResponseHeaderBytes: maxHeaders,
	}}}, nil
}

// sameOrigin follows a repository that was renamed, but never to another scheme, host or port.
func sameOrigin(next *http.Request, via []*http.Request) error {
	first, to := via[0].URL, next.URL
	if to.Scheme != first.Scheme || !strings.EqualFold(to.Host, first.Host) {
		return fmt.Errorf("%s redirects to %s://%s, which is not followed: if the repository has moved, use its new URL; if that is a login page, check the credentials", first.Host, to.Scheme, to.Host)
	}
	if len(via) > 5 {
		return fmt.Errorf("%s redirects without end: check the repository's URL", first.Host)
	}
	return nil
}

func (l httpLink) close() { l.client.CloseIdleConnections() }

func (l httpLink) start(ctx context.Context, r remote) (conversation, error) {
	t := &httpTalk{ctx: ctx, client: l.client, base: strings.TrimRight(r.url.String(), "/"), ReadCloser: http.NoBody}
	if token := r.value(keyToken); token != "" {
		t.authorization = "Bearer " + token
	} else if basic := r.basic(); basic != "" {
		t.authorization = "Basic " + basic
	}
	if t.authorization != "" && !private(r.url) {
		return nil, errors.New("credentials are not sent over plain http: use an https or ssh URL")
	}
	return t, t.do(http.MethodGet, refsPath+"?service="+service, nil, true)
}

// private reports whether a request to u is hidden from the network.
func private(u *url.URL) bool {
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

type httpTalk struct {
	io.ReadCloser
	ctx                 context.Context
	client              *http.Client
	base, authorization string
}

func (t *httpTalk) send(request []byte, version2 bool) error {
	t.end()
	return t.do(http.MethodPost, "/"+service, request, version2)
}

func (t *httpTalk) do(method, path string, body []byte, version2 bool) error {
	req, err := http.NewRequestWithContext(t.ctx, method, t.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	// Some hosts serve Git only to a client whose name starts so.
	req.Header.Set("User-Agent", "git/2.0 (spokelet)")
	want := "application/x-" + service + "-advertisement"
	if method == http.MethodPost {
		want = "application/x-" + service + "-result"
		req.Header.Set("Content-Type", "application/x-"+service+"-request")
		req.Header.Set("Accept", want)
	}
	if version2 {
		req.Header.Set("Git-Protocol", "version=2")
	}
	if t.authorization != "" {
		req.Header.Set("Authorization", t.authorization)
	}
	resp, err := t.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the URL, to which a redirect may have added a token
	} else if err != nil {
		return err
	}
	if err := t.check(resp, want); err != nil {
		_ = resp.Body.Close()
		return err
	}
	t.ReadCloser = resp.Body
	if method == http.MethodGet {
		moved, _, _ := strings.Cut(resp.Request.URL.String(), "?")
		t.base = strings.TrimSuffix(moved, refsPath)
	}
	return nil
}

func (t *httpTalk) check(resp *http.Response, want string) error {
	host, code := resp.Request.URL.Host, resp.StatusCode
	denied := code == http.StatusUnauthorized || code == http.StatusForbidden
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	switch {
	case denied && t.authorization == "":
		return fmt.Errorf("%s asks for credentials (HTTP %d): check the URL, and name a Secret with the keys username and password", host, code)
	case denied:
		return fmt.Errorf("%s refused the credentials (HTTP %d): check the Secret's username and password or token, and that they may read this repository", host, code)
	case code == http.StatusNotFound:
		return fmt.Errorf("%s has no such repository (HTTP 404): check the URL's path, and that the credentials may read it", host)
	case code >= http.StatusBadRequest:
		return fmt.Errorf("%s answered HTTP %d %s: check the Git server", host, code, http.StatusText(code))
	case code != http.StatusOK, kind != want:
		return fmt.Errorf("%s did not answer as a Git server: give the URL that git clone takes, and check the credentials", host)
	}
	return nil
}

// end reads the answer's last bytes, without which its connection is not used again.
func (t *httpTalk) end() {
	body := t.ReadCloser
	defer time.AfterFunc(time.Second, func() { _ = body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, body, 4096)
	_ = body.Close()
}
