package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/platform/reconcile"
)

func clientOf(t *testing.T, opts Options, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL}, opts)
	require.NoError(t, err)
	return client
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	const limit = 4
	var now atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	client := clientOf(t, Options{MaxInFlight: limit}, func(http.ResponseWriter, *http.Request) {
		n := now.Add(1)
		defer now.Add(-1)
		assert.LessOrEqual(t, n, int32(limit))
		if n == limit {
			fill()
		}
		<-full
		time.Sleep(time.Millisecond)
	})
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() { assert.NoError(t, client.As(fmt.Sprint("user-", i)).GetPath(t.Context(), "/", nil)) })
	}
	callers.Wait()
}

func TestTooManyRequestsIsRetriedAfterTheTimeAsked(t *testing.T) {
	arrivals := make(chan time.Time, 2)
	client := clientOf(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		if arrivals <- time.Now(); len(arrivals) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		fmt.Fprint(w, `{"metadata":{"name":"a"}}`)
	})
	written, _, err := ConfigMaps.On(client).In("n").Apply(t.Context(), "a", struct{}{}, ApplyOptions{FieldManager: "m"})
	require.NoError(t, err)
	assert.Equal(t, "a", written.Name)
	first := <-arrivals
	assert.GreaterOrEqual(t, (<-arrivals).Sub(first), time.Second)
}

func TestACutConnectionIsTriedOnceMore(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	client := clientOf(t, Options{}, func(http.ResponseWriter, *http.Request) {
		tries.Add(1)
		panic(http.ErrAbortHandler)
	})
	require.ErrorIs(t, client.GetPath(t.Context(), "/", nil), io.EOF)
	assert.EqualValues(t, 2, tries.Load())
}

func TestABusyServerIsTriedMoreOften(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	client := clientOf(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) < 3 {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests", http.StatusTooManyRequests)
		}
	})
	require.NoError(t, client.GetPath(t.Context(), "/", nil))
	assert.EqualValues(t, 3, tries.Load())
}

func TestGateHoldsBackRetries(t *testing.T) {
	var requests atomic.Int32
	client := clientOf(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	})
	gate := NewGate()
	cache := NewCache(ConfigMaps.On(client.Behind(gate)), CacheOptions[*corev1.ConfigMap]{})
	defer reconcile.Start(t.Context(), cache.Run)()

	require.Error(t, cache.Wait(t.Context()))
	assert.Never(t, func() bool { return requests.Load() > 1 }, 200*time.Millisecond, 10*time.Millisecond)
	gate.Set(true)
	assert.Eventually(t, func() bool { return requests.Load() > 2 }, time.Minute, time.Millisecond)
}
