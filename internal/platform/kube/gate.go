package kube

import (
	"context"
	"sync"
	"time"
)

// maxGateWait bounds the wait at a closed gate, in case only the watch that controls it has a problem.
const maxGateWait = time.Minute

// Gate holds back the retries of a client's watches while the server is away or
// refuses the client. One watch stays outside the gate, keeps trying, and opens
// it. Each agent of a fleet so sends one request instead of several, which
// leaves a recovering server the time to answer. A Gate starts closed.
type Gate struct {
	mu     sync.Mutex
	isOpen bool
	opened chan struct{}
}

// NewGate returns a closed gate.
func NewGate() *Gate { return &Gate{opened: make(chan struct{})} }

// Set opens or closes the gate.
func (g *Gate) Set(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case open == g.isOpen:
	case open:
		close(g.opened)
	default:
		g.opened = make(chan struct{})
	}
	g.isOpen = open
}

// Behind returns a client whose retries wait for gate, on the same connections.
func (c *Client) Behind(gate *Gate) *Client {
	behind := *c
	behind.gate = gate
	return &behind
}

// AwaitGate returns when another try is worth making.
func (c *Client) AwaitGate(ctx context.Context) {
	if c.gate == nil {
		return
	}
	c.gate.mu.Lock()
	opened := c.gate.opened
	c.gate.mu.Unlock()
	select {
	case <-opened:
	case <-ctx.Done():
	case <-time.After(maxGateWait):
	}
}
