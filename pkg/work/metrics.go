package work

import (
	"cmp"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Bounds on label values that come from the cluster.
const (
	maxDriftSeries  = 64
	maxRecentDrifts = 20
)

var (
	worksByState = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "spokelet_works", Help: "Works by state: ready, not_ready, failed, complete, deleting or abandoned.",
	}, []string{"state"})
	applyDuration = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "spokelet_work_apply_duration_seconds", Help: "Time taken to write one object.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	})
	applyErrors = promauto.NewCounter(prometheus.CounterOpts{
		Name: "spokelet_work_apply_errors_total", Help: "Times that a manifest began to fail, or failed in a new way.",
	})
	removals = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "spokelet_work_objects_removed_total", Help: "Objects that works let go of, by outcome: deleted or released.",
	}, []string{"outcome"})
	drifts = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "spokelet_work_drift_total", Help: "Drift found, by kind, field manager and action: repair, report or back_off.",
	}, []string{"kind", "manager", "action"})
	recentDrifts = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "spokelet_work_recent_drift_timestamp_seconds", Help: "When each of the latest distinct drifts was found.",
	}, []string{"work", "object", "field", "manager"})
)

type workState string

const (
	stateNone      workState = ""
	stateReady     workState = "ready"
	stateNotReady  workState = "not_ready"
	stateFailed    workState = "failed"
	stateComplete  workState = "complete"
	stateDeleting  workState = "deleting"
	stateAbandoned workState = "abandoned"
)

func (s *state) setState(next workState) {
	if s.condition == next {
		return
	}
	if s.condition != stateNone {
		worksByState.WithLabelValues(string(s.condition)).Dec()
	}
	if s.condition = next; next != stateNone {
		worksByState.WithLabelValues(string(next)).Inc()
	}
}

// driftSeries remembers which series exist, to bound them.
var driftSeries struct {
	sync.Mutex
	counted [][2]string
	recent  [][4]string
}

func countDrift(work string, it *item, c *cause, action string) {
	manager := cmp.Or(c.manager, "unknown")
	driftSeries.Lock()
	defer driftSeries.Unlock()

	source := [2]string{it.Kind, manager}
	if !slices.Contains(driftSeries.counted, source) {
		if len(driftSeries.counted) < maxDriftSeries {
			driftSeries.counted = append(driftSeries.counted, source)
		} else {
			source = [2]string{"other", "other"}
		}
	}
	drifts.WithLabelValues(source[0], source[1], action).Inc()

	detail := [4]string{work, it.id.String(), clip(c.field), manager}
	recent := append(slices.DeleteFunc(driftSeries.recent, func(d [4]string) bool { return d == detail }), detail)
	if len(recent) > maxRecentDrifts {
		recentDrifts.DeleteLabelValues(recent[0][:]...)
		recent = recent[1:]
	}
	driftSeries.recent = recent
	recentDrifts.WithLabelValues(detail[:]...).SetToCurrentTime()
}
