package daemon

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/spokelet/spokelet/internal/platform/retry"
)

const (
	// A burst begins with this much allocation. It is over once half a second passes with very little.
	burstBytes = 8 << 20
	calmBytes  = 512 << 10
)

// returnMemory hands back what a burst needed as soon as it is over. Left to
// itself, an idle Go program takes minutes to do so.
func returnMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, atReturn uint64
	for retry.Sleep(ctx, time.Second/2) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-last < calmBytes && now-atReturn > burstBytes {
			debug.FreeOSMemory()
			debug.FreeOSMemory() // pools are emptied only by a second collection
			atReturn = now
		}
		last = now
	}
}
