// Package readiness collects what keeps a daemon from doing its job, so that its
// log and /readyz always agree.
package readiness

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
)

// Waiting is a cause that is a normal step, such as a request not yet
// approved. It is logged as information rather than as a warning.
type Waiting string

func (w Waiting) Error() string { return string(w) }

// Board holds the current problem, if any, of each part of a daemon.
type Board struct {
	log      *zap.Logger
	included atomic.Pointer[Board]

	mu     sync.Mutex
	causes map[string]string // "" for a part that is ready
}

// NewBoard returns a board that logs each change.
func NewBoard(log *zap.Logger) *Board { return &Board{log: log, causes: map[string]string{}} }

// Part adds a part, which counts as starting, and returns the function that
// reports its problem, or nil for none.
func (b *Board) Part(name string) func(error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.causes[name] = "starting"
	return func(err error) { b.report(name, err) }
}

func (b *Board) report(part string, err error) {
	cause := ""
	if err != nil {
		cause = err.Error()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.causes[part] == cause {
		return
	}
	b.causes[part] = cause
	switch _, waiting := errors.AsType[Waiting](err); {
	case err == nil:
		b.log.Info("ready", zap.String("part", part))
	case waiting:
		b.log.Info(cause, zap.String("part", part))
	default:
		b.log.Warn(cause, zap.String("part", part))
	}
}

// Include counts other's parts as this board's, until exclude is called.
func (b *Board) Include(other *Board) (exclude func()) {
	b.included.Store(other)
	return func() { b.included.Store(nil) }
}

func (b *Board) collect(causes map[string]string) {
	if other := b.included.Load(); other != nil {
		other.collect(causes)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.Copy(causes, b.causes)
}

// ServeHTTP answers 200, or 503 with a line for each part that is not ready.
// With ?only=a,b it judges those parts alone.
func (b *Board) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	causes := map[string]string{}
	b.collect(causes)
	only := r.URL.Query().Get("only")
	var problems []string
	for _, part := range slices.Sorted(maps.Keys(causes)) {
		if cause := causes[part]; cause != "" && (only == "" || slices.Contains(strings.Split(only, ","), part)) {
			problems = append(problems, part+": "+cause)
		}
	}
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
