package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"go.uber.org/zap"

	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/pkg/proxy/relay"
)

func (p *Proxy) listen() (net.Listener, error) {
	if p.opts.CertFile != "" {
		if _, err := p.certificate(&tls.ClientHelloInfo{}); err != nil {
			return nil, fmt.Errorf("--proxy-cert-file and --proxy-key-file: %w", err)
		}
	}
	listener, err := relay.Listen(p.opts.Addr, p.certificate)
	if err != nil {
		return nil, fmt.Errorf("--proxy-addr: %w", err)
	}
	return listener, nil
}

// certificate is looked up at each handshake, so that a renewal of either certificate needs no restart.
func (p *Proxy) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if p.opts.CertFile != "" && hello.ServerName != proxyapi.AgentServerName {
		pair, err := tls.LoadX509KeyPair(p.opts.CertFile, p.opts.KeyFile)
		return &pair, err
	}
	hub := p.hub.Load()
	if hub == nil {
		return nil, errors.New("the agent has not joined a hub")
	}
	return hub.Certificate()
}

func (p *Proxy) servePort(ctx context.Context) {
	if p.opts.Addr == "" {
		return
	}
	port, err := p.port, error(nil)
	if port == nil {
		port, err = p.listen()
	}
	if err == nil {
		err = relay.Serve(ctx, port, p.handler(p.portCallers()))
	}
	if ctx.Err() == nil {
		p.log.Error("the TLS port has stopped", zap.Error(err))
	}
}
