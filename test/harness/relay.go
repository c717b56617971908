package harness

import (
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
)

// Link is the condition of a Relay.
type Link int

// The conditions of a Relay.
const (
	Up Link = iota
	// Cut closes each connection at once.
	Cut
	// Silent takes connections and answers nothing, like a firewall that drops packets.
	Silent
)

// Relay forwards TCP on loopback to an API server, as a network that can fail or be slow.
type Relay struct {
	// URL is the address to use in place of the server's.
	URL string

	listener net.Listener
	target   string
	delay    time.Duration

	mu    sync.Mutex
	link  Link
	conns map[net.Conn]bool
}

// NewRelay starts a relay to serverURL that adds roundTrip to each exchange.
func NewRelay(ctx context.Context, serverURL string, roundTrip time.Duration) (*Relay, error) {
	port, err := sandbox.FreePort()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	r := &Relay{
		URL: "https://" + listener.Addr().String(), listener: listener,
		target: strings.TrimPrefix(serverURL, "https://"), delay: roundTrip / 2, conns: map[net.Conn]bool{},
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(context.WithoutCancel(ctx), conn)
		}
	}()
	return r, nil
}

// Set changes the link's condition, and ends the connections made so far.
func (r *Relay) Set(link Link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link = link
	for conn := range r.conns {
		_ = conn.Close()
	}
	clear(r.conns)
}

// Close stops the relay.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.Set(Cut)
}

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	link := r.link
	r.conns[client] = true
	r.mu.Unlock()

	switch link {
	case Cut:
	case Silent:
		_, _ = io.Copy(io.Discard, client)
	case Up:
		server, err := new(net.Dialer).DialContext(ctx, "tcp", r.target)
		if err != nil {
			return
		}
		go r.forward(server, client)
		r.forward(client, server)
	}
}

// forward delays each chunk without holding up the next, as distance does.
func (r *Relay) forward(to, from net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(r.delay)}
			if err != nil {
				return
			}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}
