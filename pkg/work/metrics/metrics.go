// Package metrics holds the work agent's Prometheus metrics. Label values that
// come from the cluster are bounded in number, so that no workload can make the
// agent or Prometheus grow without limit.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	// Works counts the works in each State.
	Works = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "spokelet_works", Help: "Works by state: ready, not_ready, failed, complete, deleting or abandoned.",
	}, []string{"state"})
	// ApplyDuration times each write of an object.
	ApplyDuration = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "spokelet_work_apply_duration_seconds", Help: "Time taken to write one object.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	})
	// ApplyErrors counts failures of manifests, but not their repetitions.
	ApplyErrors = promauto.NewCounter(prometheus.CounterOpts{
		Name: "spokelet_work_apply_errors_total", Help: "Times that a manifest began to fail, or failed in a new way.",
	})
	// Removals counts the objects that left a work, by the outcome "deleted" or "released".
	Removals = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "spokelet_work_objects_removed_total",
		Help: "Objects that were removed from works, by outcome: deleted or released.",
	}, []string{"outcome"})
)

// State is the value under which Works counts one work. The zero value is not counted.
type State string

// The states of a work.
const (
	Ready     State = "ready"
	NotReady  State = "not_ready"
	Failed    State = "failed"
	Complete  State = "complete"
	Deleting  State = "deleting"
	Abandoned State = "abandoned"
)

// Set moves the work from its present state to the next.
func (s *State) Set(next State) {
	if *s == next {
		return
	}
	if *s != "" {
		Works.WithLabelValues(string(*s)).Dec()
	}
	if *s = next; next != "" {
		Works.WithLabelValues(string(next)).Inc()
	}
}
