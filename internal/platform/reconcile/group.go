package reconcile

import (
	"context"
	"sync"
)

// RunAll runs each job until ctx ends, and returns when all have.
func RunAll(ctx context.Context, jobs ...func(context.Context)) {
	var group sync.WaitGroup
	for _, job := range jobs {
		group.Go(func() { job(ctx) })
	}
	group.Wait()
}

// Start runs jobs in the background. The returned function ends them and waits.
func Start(ctx context.Context, jobs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		RunAll(ctx, jobs...)
	}()
	return func() {
		cancel()
		<-done
	}
}

// Signal wakes one waiter. Notices sent while nobody waits are merged into one.
type Signal chan struct{}

// NewSignal returns a Signal with no notice pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
