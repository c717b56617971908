// Package relay forwards one HTTP request to the next server. Both the gateway and the agent use it. It
// supports streams and protocol upgrades, and never forwards a caller's credentials.
package relay

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
)

const (
	bufferSize     = 64 << 10
	headerProtocol = "Sec-Websocket-Protocol"
	// tokenProtocol starts the WebSocket subprotocol in which a browser sends its bearer token.
	tokenProtocol = "base64url.bearer.authorization.k8s.io."
)

// forwardedHeaders are the only request headers that are forwarded. A list of headers to drop would not be
// safe, because each API server can be configured to read a user's name from any header.
var forwardedHeaders = []string{
	"Accept", "Accept-Encoding", "Accept-Language", "Audit-Id", "Cache-Control", "Content-Encoding", "Content-Type",
	"If-Match", "If-Modified-Since", "If-None-Match", "Kubectl-Command", "Kubectl-Session", "Range", "User-Agent",
	"Connection", "Upgrade", "Sec-Websocket-Extensions", "Sec-Websocket-Key", "Sec-Websocket-Version",
	"X-Stream-Protocol-Version",
}

// Silent is the log for a server or proxy whose lines would only say that a caller has left.
var Silent = log.New(io.Discard, "", 0)

// Hop is the next step of a request.
type Hop struct {
	Transport http.RoundTripper
	// URL is the whole address, with its query.
	URL *url.URL
	// Identity holds the headers that say who is calling, if any do.
	Identity http.Header
	// Failed writes the response when the next server cannot be reached.
	Failed func(error)
}

// Serve forwards r and copies the response back, until either side ends.
func (h Hop) Serve(w http.ResponseWriter, r *http.Request) {
	proxy := httputil.ReverseProxy{
		Transport: h.Transport, BufferPool: &buffers, ErrorLog: Silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host, p.Out.Trailer = h.URL, "", nil
			p.Out.Header = clean(p.Out.Header)
			maps.Copy(p.Out.Header, h.Identity)
		},
		ModifyResponse: func(answer *http.Response) error {
			// The caller would take a cluster's cookie for the hub's.
			answer.Header.Del("Set-Cookie")
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { h.Failed(err) },
	}
	proxy.ServeHTTP(w, r)
}

func clean(given http.Header) http.Header {
	kept := http.Header{}
	for _, name := range forwardedHeaders {
		if values, ok := given[name]; ok {
			kept[name] = values
		}
	}
	var protocols []string
	for protocol := range strings.SplitSeq(strings.Join(given[headerProtocol], ","), ",") {
		if protocol = strings.TrimSpace(protocol); protocol != "" && !strings.HasPrefix(protocol, tokenProtocol) {
			protocols = append(protocols, protocol)
		}
	}
	if len(protocols) > 0 {
		kept.Set(headerProtocol, strings.Join(protocols, ", "))
	}
	return kept
}

var buffers = pool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

type pool struct{ sync.Pool }

func (p *pool) Get() []byte       { return p.Pool.Get().(*[bufferSize]byte)[:] }
func (p *pool) Put(buffer []byte) { p.Pool.Put((*[bufferSize]byte)(buffer)) }
