// Package memo remembers results, so that goroutines that need the same one share its making.
package memo

import "sync"

// Map holds one result for each key. Its zero value is ready for use.
type Map[K comparable, V any] struct{ calls sync.Map }

// Get returns what compute returned when key was first asked for.
func (m *Map[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (V, error))()
}
