package kube

import (
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// runningWatches has a key for each running Cache that the metric covers. Each key is a watchProgress.
var runningWatches sync.Map

var watchVersion = prometheus.NewDesc("spokelet_watch_resource_version",
	"The resource version up to which a watch has handled every change. 0 before its first list, -1 while it fails.",
	[]string{"api_version", "resource", "in_namespace", "label_selector", "field_selector"}, nil)

func init() { prometheus.MustRegister(progressCollector{}) }

// watchLabels are the values of the labels of watchVersion.
type watchLabels [5]string

type watchProgress interface {
	progress() (watchLabels, float64)
}

// exportProgress adds the cache to the metric until stop is called. A watch of
// a single object is left out, because there can be one for every work.
func (c *Cache[T]) exportProgress() (stop func()) {
	if !strings.HasPrefix(c.opts.Selector.Fields, Named("").Fields) {
		runningWatches.Store(c, nil)
	}
	return func() { runningWatches.Delete(c) }
}

func (c *Cache[T]) setHandled(version string) {
	if number, err := strconv.ParseUint(version, 10, 64); err == nil {
		c.handled.Store(number)
	}
}

func (c *Cache[T]) progress() (watchLabels, float64) {
	r, selector := c.resource, c.opts.Selector
	labels := watchLabels{path.Join(r.Group, r.Version), r.Resource, r.namespace, selector.Labels, selector.Fields}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err != nil || c.broken.Load() {
		return labels, -1
	}
	return labels, float64(c.handled.Load())
}

// progressCollector reports how far each watch has come. Of watches that select the same, it reports the slowest.
type progressCollector struct{}

func (progressCollector) Describe(descs chan<- *prometheus.Desc) { descs <- watchVersion }

func (progressCollector) Collect(metrics chan<- prometheus.Metric) {
	slowest := map[watchLabels]float64{}
	for key := range runningWatches.Range {
		labels, version := key.(watchProgress).progress()
		if other, ok := slowest[labels]; !ok || version < other {
			slowest[labels] = version
		}
	}
	for labels, version := range slowest {
		metrics <- prometheus.MustNewConstMetric(watchVersion, prometheus.GaugeValue, version, labels[:]...)
	}
}
