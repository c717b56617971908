package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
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
	d.Process, err = sandbox.StartProcess(d.LogPath, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, d.program, d.args...)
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

// Metric sums the series of a metric whose labels contain each of labels, such as `state="ready"`.
func (d *Daemon) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	_, page, err := d.Get(ctx, "/metrics")
	total := 0.0
series:
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue series
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric line %q: %w", line, err)
		}
		total += value
	}
	return total, err
}
