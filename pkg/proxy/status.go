package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	infov1beta1 "github.com/spokelet/spokelet/pkg/apis/clusterinfo/v1beta1"
	"github.com/spokelet/spokelet/pkg/registration"
)

const (
	// maxNodeBytes keeps the status at a third of what etcd stores by default.
	maxNodeBytes = 512 << 10
	// A change is written after a delay, to merge it with others. The delay grows with the size of the status.
	statusDelay        = time.Second
	statusDelayPerNode = 5 * time.Millisecond
)

type info = *infov1beta1.ManagedClusterInfo

func (s *hubSession) keepInfo(ctx context.Context) {
	s.retryForever(ctx, kube.APIPath(infov1beta1.Group, infov1beta1.Version), s.tryInfo, s.followInfo, func(error) {})
}

// followInfo reads the spec and writes the status, until the watch fails. A
// cache left to itself would ask a hub without this resource every few seconds.
func (s *hubSession) followInfo(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &statusWriter{hubSession: s, api: kube.ClusterInfos.On(s.client).In(s.opts.ClusterName)}
	loop := reconcile.New(reconcile.Options{Name: "clusterinfo", MaxBackoff: time.Minute, Log: s.log}, w.write)
	changed := func() { loop.AddAfter("", statusDelay+time.Duration(s.facts.size.Load())*statusDelayPerNode) }
	s.facts.listener.Store(&changed)
	defer s.facts.listener.Store(nil)
	defer s.clones.Notify(func(registration.CloneState) { changed() })()

	w.cache = kube.NewCache(w.api, kube.CacheOptions[info]{
		Selector: kube.Named(s.opts.ClusterName),
		Trim:     kube.WithoutManagedFields[info],
		OnChange: func(change kube.Change[info]) {
			if change.Old == nil || !bytes.Equal(change.Old.Spec.LoggingCA, change.New.Spec.LoggingCA) {
				s.setCAs(change.New.Spec.LoggingCA)
			}
			if change.Old != nil {
				changed()
				return
			}
			s.tryTunnel.Notify() // the gateway creates this object, so a tunnel may work now
			loop.Add("")
		},
		OnSync: func(err error) {
			if err != nil {
				stop(err)
			}
		},
	})
	reconcile.RunAll(ctx, w.cache.Run, func(ctx context.Context) { loop.Run(ctx) })
	return context.Cause(ctx)
}

func (s *hubSession) setCAs(bundle []byte) {
	err := s.loggingCA.Set(bundle)
	if first, _ := pem.Decode(bundle); err == nil {
		err = s.gatewayCA.Set(pem.EncodeToMemory(first))
	}
	if err != nil && s.opts.Addr != "" {
		s.log.Warn("spec.loggingCA of the ManagedClusterInfo is not usable, so the last good one stays", zap.Error(err))
	}
}

type statusWriter struct {
	*hubSession
	api   kube.Resource[info]
	cache *kube.Cache[info]
}

func (w *statusWriter) write(ctx context.Context, _ string) (time.Duration, error) {
	stored := w.cache.Get(w.opts.ClusterName, w.opts.ClusterName)
	if stored == nil || stored.Labels[infov1beta1.Label] == "" || w.clones.State() == registration.Cloned {
		return 0, nil
	}
	facts, err := w.facts.get(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the cluster: %w", err)
	}
	facts.NodeList = nodesThatFit(facts.NodeList)
	status := infov1beta1.Status{Facts: facts, Endpoint: w.endpoint}
	if equality.Semantic.DeepEqual(status, stored.Status) {
		return 0, nil
	}
	patch := []kube.Operation{{Op: "add", Path: "/status", Value: status}}
	written, err := w.api.Patch(ctx, stored.Name, types.JSONPatchType, patch, "status")
	if err != nil {
		return 0, fmt.Errorf("write ManagedClusterInfo: %w", err)
	}
	w.cache.Store(written)
	return 0, nil
}

// nodesThatFit returns as many nodes, from the start of the list, as the status has room for.
func nodesThatFit(nodes []infov1beta1.Node) []infov1beta1.Node {
	room := maxNodeBytes
	for i, n := range nodes {
		encoded, _ := json.Marshal(n) // it holds only strings
		if room -= len(encoded) + len(","); room < 0 {
			return nodes[:i]
		}
	}
	return nodes
}
