package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/test/harness"
)

const (
	latencySamples = 500
	logSamples     = 3
	logLineBytes   = 128
	// slowestLog is the time that 70% of the direct throughput takes.
	slowestLog = 1 / 0.7
)

// way is a client, and the address at which it finds the cluster's API.
type way struct {
	client *http.Client
	api    string
}

// read returns how long it takes to read a path to its end, and its size.
func (w way) read(ctx context.Context, path string) (took time.Duration, size int64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.api+path, nil)
	if err != nil {
		return 0, 0, err
	}
	started := time.Now()
	resp, err := w.client.Do(req)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	if size, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", req.URL, resp.Status)
	}
	return time.Since(started), size, err
}

// compare reads a path directly and through the tunnel in turn, and returns each way's median
// in seconds. Both read as an administrator, over the HTTP/2 that kubectl uses.
func (t *trial) compare(ctx context.Context, path string, samples int) (direct, tunnel float64, err error) {
	bindings := kube.Type[*rbacv1.ClusterRoleBinding]{
		Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding", Resource: "clusterrolebindings",
	}
	if _, _, err := bindings.On(t.cluster.client).Apply(ctx, "hub-admin", &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "hub-admin"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: proxyapi.CallerPrefix + sandbox.AdminUser}},
	}, kube.ApplyOptions{FieldManager: "bench"}); err != nil {
		return 0, 0, err
	}
	ways := []way{{api: t.cluster.URL}, {api: t.hub.URL + proxyapi.Path(clusterName, proxyapi.Proxy)}}
	for i, p := range []*plane{t.cluster, t.hub} {
		if ways[i].client, err = rest.HTTPClientFor(p.Config); err != nil {
			return 0, 0, err
		}
	}
	if err := pause(ctx, lull); err != nil {
		return 0, 0, err
	}
	var figures [2][]figure
	var sizes [2]int64
	for range samples {
		for i, w := range ways {
			var took time.Duration
			if took, sizes[i], err = w.read(ctx, path); err != nil {
				return 0, 0, err
			}
			figures[i] = append(figures[i], figure{Value: took.Seconds()})
		}
		if sizes[0] == 0 || sizes[0] != sizes[1] {
			return 0, 0, fmt.Errorf("MISMATCH: %s has %d bytes directly, and %d through the tunnel", path, sizes[0], sizes[1])
		}
	}
	return median(figures[0]).Value, median(figures[1]).Value, nil
}

// sideBySide returns the rows of a path's time directly and through the tunnel, and then result.
func sideBySide(id, what string, result row) []row {
	return []row{
		{id: id + ".direct", title: what + ", directly", unit: seconds},
		{id: id + ".tunnel", title: what + ", through the tunnel", unit: seconds}, result,
	}
}

func proxyLatency() step {
	rows := sideBySide("proxy.get", "GET of a ConfigMap",
		row{"proxy.get.added", "Added by the tunnel", seconds, target{atMost: 0.002}})
	return step{group: groupTable, onlyOurs: true, rows: rows, run: func(ctx context.Context, t *trial) error {
		direct, tunnel, err := t.compare(ctx, "/api/v1/namespaces/default/configmaps/kube-root-ca.crt", latencySamples)
		if err != nil {
			return err
		}
		for i, value := range []float64{direct, tunnel, tunnel - direct} {
			t.record(rows[i], value)
		}
		return nil
	}}
}

// proxyLog reads a log that a mock kubelet sends in writes of so many lines. A
// real one flushes each line; large writes make the hops the only cost.
func proxyLog(name, how string, mebibytes, linesPerWrite int) step {
	id := "proxy.log." + name
	rows := sideBySide(
		id,
		fmt.Sprintf("A log of %d MiB sent %s", mebibytes, how),
		row{
			id + ".ratio", "Its time over the direct time (1.43x is 70% of the throughput)", times, target{atMost: slowestLog},
		},
	)
	block := bytes.Repeat(fmt.Appendf(nil, "%*s\n", logLineBytes-1, "a line"), linesPerWrite)
	kubelet := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range mebibytes << 20 / len(block) {
			if _, err := w.Write(block); err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	})
	return step{group: groupTable, onlyOurs: true, rows: rows, run: func(ctx context.Context, t *trial) error {
		stop, err := harness.MockKubelet(ctx, t.cluster.client, name, []string{"main"}, kubelet)
		if err != nil {
			return err
		}
		direct, tunnel, err := t.compare(ctx, path.Join("/api/v1/namespaces/default/pods", name, "log"), logSamples)
		if err := errors.Join(err, stop()); err != nil {
			return err
		}
		for i, value := range []float64{direct, tunnel, tunnel / direct} {
			t.record(rows[i], value)
		}
		return nil
	}}
}
