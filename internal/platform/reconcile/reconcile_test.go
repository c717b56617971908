package reconcile

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestFailuresBackOffAndAreLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		calls := 0
		loop := New(Options{Name: "test", Log: zap.New(core)}, func(context.Context, string) (time.Duration, error) {
			calls++
			return 0, errors.New("down")
		})
		loop.Add("key")
		stop := Start(t.Context(), func(ctx context.Context) { loop.Run(ctx) })
		time.Sleep(time.Minute)
		stop()
		assert.InDelta(t, 22, calls, 3, "ten while the delay doubles, then one every four or five seconds")
		assert.Equal(t, 1, logs.Len())
	})
}

func TestNothingRunsUntilReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []time.Duration
		start, ready := time.Now(), make(chan struct{})
		loop := New(Options{Name: "test"}, func(context.Context, string) (time.Duration, error) {
			calls = append(calls, time.Since(start))
			return time.Minute, nil
		})
		loop.Add("key")
		loop.Add("key")
		stop := Start(t.Context(), func(ctx context.Context) { loop.Run(ctx, ready) })
		time.Sleep(time.Hour)
		close(ready)
		time.Sleep(90 * time.Second)
		stop()
		assert.Equal(t, []time.Duration{time.Hour, time.Hour + time.Minute}, calls)
	})
}
