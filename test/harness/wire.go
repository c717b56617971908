package harness

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Wire is the network in front of a FaultProxy. Unlike a Relay it can go silent
// under open connections, and tell neither end.
type Wire struct {
	net.Listener

	hits atomic.Int64

	mu    sync.Mutex
	moved *sync.Cond
	link  Link
	conns map[*wireConn]bool
}

func newWire(listener net.Listener) *Wire {
	w := &Wire{Listener: listener, conns: map[*wireConn]bool{}}
	w.moved = sync.NewCond(&w.mu)
	return w
}

// Hits counts the connections, packets and requests that faults have met.
func (w *Wire) Hits() int64 { return w.hits.Load() }

// Cut closes each connection, until Mend.
func (w *Wire) Cut() {
	w.set(Cut)
	w.hits.Add(int64(w.Drop()))
}

// BlackHole holds back every packet, until Mend delivers it late.
func (w *Wire) BlackHole() { w.set(Silent) }

// Mend ends a cut or a black hole.
func (w *Wire) Mend() { w.set(Up) }

// Drop closes the connections made so far, and says how many there were.
func (w *Wire) Drop() int {
	return w.each(func(c *wireConn) {
		_ = c.Conn.Close()
		delete(w.conns, c)
	})
}

// Forget makes the connections so far lead nowhere for good, as when a NAT loses its table.
func (w *Wire) Forget() { w.each(func(c *wireConn) { c.forgotten = true }) }

func (w *Wire) each(change func(*wireConn)) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.moved.Broadcast()
	count := len(w.conns)
	for c := range w.conns {
		change(c)
	}
	return count
}

func (w *Wire) set(link Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.link = link
	w.moved.Broadcast()
}

// Accept is part of net.Listener.
func (w *Wire) Accept() (net.Conn, error) {
	conn, err := w.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &wireConn{Conn: conn, wire: w}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.link == Cut {
		w.hits.Add(1)
		_ = conn.Close()
	} else {
		w.conns[c] = true
	}
	return c, nil
}

type wireConn struct {
	net.Conn
	wire *Wire
	// forgotten is under the wire's lock.
	forgotten bool
}

// passes waits out a black hole, and reports whether a packet then arrives.
func (c *wireConn) passes() bool {
	w := c.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.link == Silent {
		w.hits.Add(1)
	}
	for w.link == Silent && w.conns[c] {
		w.moved.Wait()
	}
	return w.conns[c] && !c.forgotten
}

func (c *wireConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.passes() {
		return n, err
	}
	if _, err = io.Copy(io.Discard, c.Conn); err == nil {
		err = io.EOF
	}
	return 0, err
}

func (c *wireConn) Write(data []byte) (int, error) {
	if !c.passes() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *wireConn) Close() error {
	c.wire.mu.Lock()
	defer c.wire.mu.Unlock()
	delete(c.wire.conns, c)
	c.wire.moved.Broadcast()
	return c.Conn.Close()
}
