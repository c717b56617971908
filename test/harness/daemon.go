package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
)

// Daemon is a running spokelet or spokelet-hub, with its endpoints on loopback.
type Daemon struct {
	*sandbox.Process
	// LogPath holds the output of all of its runs.
	LogPath string
	Addr    string

	program string
	args    []string
}

// StartDaemon adds --health-addr to args and starts the program.
func StartDaemon(logPath, program string, args ...string) (*Daemon, error) {
	port, err := sandbox.FreePort()
	if err != nil {
		return nil, err
	}
	d := &Daemon{LogPath: logPath, Addr: "127.0.0.1:" + strconv.Itoa(port), program: program}
	d.args = append(append(d.args, args...), "--health-addr", d.Addr)
	return d, d.Restart()
}

// Restart kills the daemon, if it runs, and starts it again with any further arguments.
func (d *Daemon) Restart(more ...string) (err error) {
	if d.Process != nil {
		d.Kill()
	}
	d.args = append(d.args, more...)
	// A race must fail the test that meets it, not only show in a log.
	d.Process, err = sandbox.StartProcess(
		d.LogPath,
		[]string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"},
		d.program,
		d.args...)
	return err
}

// Get returns the status and body of one of its endpoints.
func (d *Daemon) Get(ctx context.Context, path string) (code int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.Addr+path, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// Series is one line of a daemon's metrics.
type Series struct {
	// Name is the metric's name together with its labels, as printed.
	Name   string
	Labels map[string]string
	Value  float64
}

var labelPattern = regexp.MustCompile(`(\w+)=("(?:[^"\\]|\\.)*")`)

// Series returns all series of a metric.
func (d *Daemon) Series(ctx context.Context, metric string) ([]Series, error) {
	_, page, err := d.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	var all []Series
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, metric+" ") && !strings.HasPrefix(line, metric+"{") {
			continue
		}
		end := strings.LastIndexByte(line, ' ')
		series := Series{Name: line[:end], Labels: map[string]string{}}
		if series.Value, err = strconv.ParseFloat(strings.TrimSpace(line[end:]), 64); err != nil {
			return nil, fmt.Errorf("metric line %q: %w", line, err)
		}
		for _, label := range labelPattern.FindAllStringSubmatch(series.Name, -1) {
			if series.Labels[label[1]], err = strconv.Unquote(label[2]); err != nil {
				return nil, fmt.Errorf("metric line %q: %w", line, err)
			}
		}
		all = append(all, series)
	}
	return all, nil
}

// Metric sums the series of a metric whose labels contain each of labels, such as `state="ready"`.
func (d *Daemon) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	all, err := d.Series(ctx, name)
	total := 0.0
	for _, series := range all {
		if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(series.Name, label) }) {
			total += series.Value
		}
	}
	return total, err
}
