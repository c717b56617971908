package relay

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// IdleTimeout is how long a client keeps an unused connection. A server keeps
// it longer, so that it never closes one on which a request is under way.
const IdleTimeout = 90 * time.Second

// Listen opens a TLS port that asks for a client certificate, and leaves verifying it to the handler.
//
// It speaks only HTTP/1.1. Under HTTP/2, one stalled upload would use up the
// flow-control window that all the requests of a connection share.
func Listen(addr string, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) (net.Listener, error) {
	return tls.Listen("tcp", addr, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: certificate, ClientAuth: tls.RequestClientCert,
	})
}

// Serve serves until ctx or the listener ends, and then ends every request, upgraded ones too.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{
		Handler: handler, ErrorLog: Silent, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * IdleTimeout,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.Serve(listener)
}
