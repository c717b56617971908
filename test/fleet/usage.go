package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// The processes whose usage is told.
const (
	controller = "hub controller"
	apiServer  = "kube-apiserver"
	etcd       = "etcd with the driver"
	agents     = "agents"
)

var (
	requestSeries = regexp.MustCompile(
		`^apiserver_request_total\{code="(\d+)".*resource="([^"]*)".*subresource="([^"]*)",verb="([^"]*)".*\} (\S+)$`)
	watchSeries = regexp.MustCompile(`^apiserver_longrunning_requests\{.*verb="WATCH".*\} (\S+)$`)
)

// usage is what has been used so far or, in a cost, by one step.
type usage struct {
	at time.Time
	// cpu is in seconds and memory in resident MiB, by process.
	cpu, memory map[string]float64
	// requests are all that the API server has answered, by verb, resource and code.
	requests map[string]float64
	// watches are open now. Each counts as a request only once it ends.
	watches float64
}

func (t *trial) usage(ctx context.Context) (u usage, err error) {
	u = usage{at: time.Now(), cpu: map[string]float64{}, memory: map[string]float64{}, requests: map[string]float64{}}
	all, err := procfs.AllProcs()
	if err != nil {
		return u, err
	}
	for _, proc := range all {
		stat, ended := proc.Stat()
		status, _ := proc.NewStatus()
		name := stat.Comm
		switch {
		case stat.PID == os.Getpid():
			name = etcd
		case ended != nil || stat.PPID != os.Getpid():
			continue
		case stat.PID == t.controller.Pid():
			name = controller
		case t.agents != nil && stat.PID == t.agents.Pid():
			name = agents
		}
		u.cpu[name], u.memory[name] = stat.CPUTime(), float64(status.VmRSS)/(1<<20)
	}
	metrics, err := t.client.Stream(ctx, "/metrics", nil)
	if err != nil {
		return u, err
	}
	defer metrics.Close()
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if m := requestSeries.FindStringSubmatch(lines.Text()); m != nil {
			count, _ := strconv.ParseFloat(m[5], 64) // Prometheus's format has only numbers here
			u.requests[fmt.Sprint(m[4], " ", strings.Trim(m[2]+"/"+m[3], "/"), " ", m[1])] += count
		} else if m := watchSeries.FindStringSubmatch(lines.Text()); m != nil {
			count, _ := strconv.ParseFloat(m[1], 64)
			u.watches += count
		}
	}
	return u, lines.Err()
}

// cost is what one step took.
type cost struct {
	usage
	seconds, requestCount float64
}

// measure runs a step, and logs where its CPU time and requests went.
func (t *trial) measure(ctx context.Context, step string, do func() error) (c cost, err error) {
	before, err := t.usage(ctx)
	if err != nil {
		return c, err
	}
	started := time.Now()
	if err := do(); err != nil {
		return c, fmt.Errorf("%s: %w", step, err)
	}
	if c.usage, err = t.usage(ctx); err != nil {
		return c, err
	}
	c.seconds = c.at.Sub(started).Seconds()
	for name := range c.cpu {
		c.cpu[name] -= before.cpu[name]
	}
	for kind := range c.requests {
		c.requests[kind] -= before.requests[kind]
		c.requestCount += c.requests[kind]
	}
	log.Printf("%s took %.1f s\n  CPU seconds: %s\n  MiB: %s\n  requests a cluster: %s", step, c.seconds, listed(c.cpu, 1),
		listed(c.memory, 1), listed(c.requests, t.size))
	return c, nil
}

func listed(values map[string]float64, per int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if value := values[name] / float64(per); value >= 0.05 {
			parts = append(parts, name+": "+figure(value))
		}
	}
	return strings.Join(parts, ", ")
}

// objects counts all that the hub stores.
func (t *trial) objects(ctx context.Context) (total float64, err error) {
	apis, err := kube.NewDiscovery(t.client).All(ctx, 0)
	if err != nil {
		return 0, err
	}
	for _, api := range apis {
		// The second group of events serves the same objects.
		if !api.Stored || api.Group == "events.k8s.io" {
			continue
		}
		items, err := kube.Metadata(kube.Typed[*metav1.PartialObjectMetadata](api)).On(t.client).List(ctx, kube.Selector{})
		if err != nil {
			return 0, err
		}
		total += float64(len(items))
	}
	return total, nil
}
