package download

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"syscall"
	"time"
)

const patience = 15 * time.Second

// session gets one chart. All its requests pass its RoundTrip, which alone decides who sees the credentials.
type session struct {
	*Client
	origin    *url.URL
	trusted   *regexp.Regexp // nil if no credentials are to be sent
	transport *http.Transport
	http      *http.Client
}

func (c *Client) session(origin *url.URL) (*session, error) {
	s := &session{Client: c, origin: origin, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: patience, Control: refuseLinkLocal}).DialContext,
		TLSHandshakeTimeout: patience, ResponseHeaderTimeout: patience,
		// Some servers label a .tgz as gzip-encoded, and it must stay packed.
		DisableCompression: true,
	}}
	s.http = &http.Client{Transport: s}
	if len(c.Access.CA) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(c.Access.CA) {
			return nil, errors.New("the CA for charts holds no PEM certificate")
		}
		s.transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	if c.Access.URLRegex == "" || c.Access.Username+c.Access.Password == "" {
		return s, nil
	}
	var err error
	if s.trusted, err = regexp.Compile("^(?:" + c.Access.URLRegex + ")"); err != nil {
		return nil, fmt.Errorf("helmRepoURLRegex: %w", err)
	}
	s.trusted.Longest()
	return s, nil
}

// trusts wants the match to cover the host and port, or example.com would let in example.com.evil.test.
func (s *session) trusts(address *url.URL) bool {
	if s.trusted == nil {
		return false
	}
	site, rest := address.Scheme+"://"+address.Host, path.Clean("/"+address.Path)
	matches := func(site string) bool {
		return max(len(s.trusted.FindString(site+rest)), len(s.trusted.FindString(site+rest+"/"))) >= len(site)
	}
	// If any other host would do too, a wildcard may have found the trusted name in the path.
	return s.trusted.FindString(site) == site || matches(site) && !matches(address.Scheme+"://host.invalid")
}

// RoundTrip implements http.RoundTripper.
func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Referer") // it would carry a token in the query to the host of a redirect
	to, redirected := request.URL, request.Response != nil
	if redirected && request.Response.Request.URL.Scheme == "https" && to.Scheme != "https" {
		return nil, errors.New("a redirect from HTTPS to plain HTTP is refused")
	}
	switch {
	case s.origin.Scheme != "oci":
		if to.Scheme == s.origin.Scheme && to.Host == s.origin.Host && s.trusts(to) {
			request.SetBasicAuth(s.Access.Username, s.Access.Password)
		}
	case to.Host != s.origin.Host && (redirected || !s.trusts(to)):
		// A registry's token service may be elsewhere, but then the expression must name it too.
		request.Header.Del("Authorization")
	}
	return s.transport.RoundTrip(request)
}

func (s *session) hint(status int) string {
	switch {
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return ""
	case s.trusts(s.origin):
		return "; check the credentials for charts"
	}
	return "; credentials are sent only to a host that helmRepoURLRegex matches in full"
}

// refuseLinkLocal keeps a repository from pointing the hub at a cloud's metadata service.
func refuseLinkLocal(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err == nil && to.Addr().Unmap().IsLinkLocalUnicast() {
		return errors.New("charts are not fetched from link-local addresses")
	}
	return err
}
