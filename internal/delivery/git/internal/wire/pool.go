package wire

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	maxIdle = time.Minute
	// maxAge bounds how long an SSH key works after its server has withdrawn it.
	maxAge = 10 * time.Minute
)

// idle holds the links between polls.
var idle pool

type pool struct {
	mu    sync.Mutex
	links []*pooled
}

type pooled struct {
	link
	key    [sha256.Size]byte
	born   time.Time
	expiry *time.Timer
}

// key covers all that went into trusting a link and logging in on it.
func (r remote) key() [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", r.url.Scheme, r.url.Host, r.url.User.Username(), r.secret, r.ca))
}

func newPooled(key [sha256.Size]byte, l link) *pooled {
	return &pooled{link: l, key: key, born: time.Now()}
}

// take returns the link used last, so that those of a burst expire.
func (p *pool) take(key [sha256.Size]byte) *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, l := range slices.Backward(p.links) {
		if l.key == key && l.expiry.Stop() {
			p.links = slices.Delete(p.links, i, i+1)
			return l
		}
	}
	return nil
}

func (p *pool) put(l *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = append(p.links, l)
	l.expiry = time.AfterFunc(min(maxIdle, maxAge-time.Since(l.born)), func() {
		l.close()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.links = slices.DeleteFunc(p.links, func(other *pooled) bool { return other == l })
	})
}
