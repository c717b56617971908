package reconcile

import (
	"sync"
	"time"
)

// Requeue collects the requests of a reconcile's steps to be run again, and
// keeps the soonest. The zero value is ready to use, also concurrently.
type Requeue struct {
	mu    sync.Mutex
	delay time.Duration
}

// After asks for another reconcile within delay.
func (r *Requeue) After(delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delay = max(delay, time.Millisecond); r.delay == 0 || delay < r.delay {
		r.delay = delay
	}
}

// Take returns the soonest delay asked for, or zero for none, and starts afresh.
func (r *Requeue) Take() (delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delay, r.delay = r.delay, 0
	return delay
}
