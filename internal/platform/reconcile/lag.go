package reconcile

import (
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// runningLoops has a key for each *Loop whose workers have started.
var runningLoops sync.Map

var earliestDue = prometheus.NewDesc("spokelet_queue_earliest_due_timestamp_seconds",
	"When the earliest unfinished reconcile was or will be due. +Inf if there is none.", []string{"controller"}, nil)

func init() { prometheus.MustRegister(lagCollector{}) }

// lagCollector reports how far behind each controller is. The depth of a queue
// cannot show that: it is zero while a reconcile hangs.
type lagCollector struct{}

func (lagCollector) Describe(descs chan<- *prometheus.Desc) { descs <- earliestDue }

func (lagCollector) Collect(metrics chan<- prometheus.Metric) {
	byName := map[string]time.Time{}
	for key := range runningLoops.Range {
		loop := key.(*Loop)
		byName[loop.opts.Name] = sooner(byName[loop.opts.Name], loop.queue.EarliestDue())
	}
	for name, due := range byName {
		seconds := math.Inf(1)
		if !due.IsZero() {
			seconds = float64(due.UnixMicro()) / 1e6
		}
		metrics <- prometheus.MustNewConstMetric(earliestDue, prometheus.GaugeValue, seconds, name)
	}
}
