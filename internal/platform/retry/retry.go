// Package retry paces repeated attempts.
package retry

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The first retry is quick, because most failures are a race just lost: a
// role that the authorizer has not seen yet, or a stale resource version.
const first = 10 * time.Millisecond

// Backoff doubles a delay up to Max, and adds up to a quarter at random so
// that a fleet does not retry in step.
type Backoff struct {
	Max   time.Duration
	delay time.Duration
}

// Next returns the delay before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.delay = min(max(2*b.delay, first), b.Max)
	return wait.Jitter(b.delay, 0.25)
}

// AtMax reports whether the delay has stopped growing.
func (b *Backoff) AtMax() bool { return b.delay == b.Max }

// Reset starts again from the shortest delay.
func (b *Backoff) Reset() { b.delay = 0 }

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
