package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const (
	// idleSingles is how many small works an idle agent has, beside a burst and a large work.
	idleSingles = 60

	// probes is how many objects, each of a work of its own, are disturbed for one row.
	probes   = 7
	probeGap = 200 * time.Millisecond
)

func idleRequests(o *options) step {
	objects := o.works*objectsPerWork + large.objects + idleSingles
	rate := row{"idle", english.Sprintf("Idle with %d objects, requests a minute", objects), count, target{atMost: 15}}
	return step{group: groupTable, slow: true, rows: []row{rate}, run: func(ctx context.Context, t *trial) error {
		more := []*batch{
			newBatch("idle.large", 1, configMaps(large.objects)), newBatch("idle.small", idleSingles, configMaps(1)),
		}
		return t.besideBurst(ctx, more, func() error {
			if err := pause(ctx, aftermath); err != nil {
				return err
			}
			u, err := t.measure(ctx, rate.id, 0, func() error { return pause(ctx, t.idle) })
			if err == nil {
				t.record(rate, float64(len(u.hub)+len(u.cluster))/u.elapsed.Minutes())
			}
			return err
		})
	}}
}

// besideBurst calls do while the agent has a burst and some more batches.
func (t *trial) besideBurst(ctx context.Context, more []*batch, do func() error) error {
	if err := t.needBurst(ctx, t.works); err != nil {
		return err
	}
	for _, b := range more {
		if err := t.provide(ctx, b); err != nil {
			return err
		}
	}
	if err := do(); err != nil {
		return err
	}
	for _, b := range more {
		if err := t.discard(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func driftRepair() step {
	repair := row{"drift", "Drift repaired", seconds, target{atMost: 0.2}}
	return step{group: groupTable, slow: true, rows: []row{repair}, run: func(ctx context.Context, t *trial) error {
		const tampered = "tampered"
		b := newBatch(repair.id, probes, configMaps(1))
		live, stop, err := watch(t, t.cluster, kube.ConfigMaps, namespace, batchLabel+"="+b.name)
		if err != nil {
			return err
		}
		defer stop()
		return t.besideBurst(ctx, []*batch{b}, func() error {
			repaired, err := t.probe(ctx, repair, b, func(ctx context.Context, w work) error {
				name := w.manifests[0].Metadata.Name
				changed, err := kube.ConfigMaps.On(t.cluster.client).
					In(namespace).
					Patch(ctx, name, types.MergePatchType, corev1.ConfigMap{Data: map[string]string{"value": tampered}})
				if err != nil {
					return err
				}
				return live.until(ctx, func() bool {
					now := live.get(name)
					return now != nil && kube.Newer(now.ResourceVersion, changed.ResourceVersion) && now.Data["value"] != tampered
				})
			})
			if err != nil || !repaired {
				return err
			}
			return t.checkDelivered(ctx, b)
		})
	}}
}

// feedback has a row for each scrape type, because stock polls unless a work asks it to watch.
func feedback(id, title string, scrape workv1.FeedbackScrapeType) step {
	arrival := row{id, title, seconds, target{atMost: 0.2}}
	return step{group: groupTable, slow: true, rows: []row{arrival}, run: func(ctx context.Context, t *trial) error {
		b := newBatch(id, probes, widgets(1), workv1.ManifestConfigOption{
			ResourceIdentifier: workv1.ResourceIdentifier{
				Group: inputGroup, Resource: "widgets", Namespace: namespace, Name: "*",
			},
			FeedbackRules: []workv1.FeedbackRule{
				{Type: workv1.JSONPathsType, JsonPaths: []workv1.JsonPath{{Name: "phase", Path: ".status.phase"}}},
			},
			FeedbackScrapeType: scrape,
		})
		resource, err := resourceOf[*encoded](ctx, t.cluster.client, t.cluster.discovery, b.works[0].manifests[0])
		if err != nil {
			return err
		}
		works, stop, err := watch(t, t.hub, kube.ManifestWorks, clusterName, batchLabel+"="+b.name)
		if err != nil {
			return err
		}
		defer stop()
		return t.besideBurst(ctx, []*batch{b}, func() error {
			_, err := t.probe(ctx, arrival, b, func(ctx context.Context, w work) error {
				phase := "phase of " + w.name
				if _, err := set(
					ctx,
					resource.In(namespace),
					w.manifests[0].Metadata.Name,
					"/status",
					fields{"phase": phase},
					"status",
				); err != nil {
					return err
				}
				return works.until(ctx, func() bool { return reports(works.get(w.name), phase) })
			})
			return err
		})
	}}
}

func reports(w *workv1.ManifestWork, text string) bool {
	return w != nil && slices.ContainsFunc(w.Status.ResourceStatus.Manifests, func(m workv1.ManifestCondition) bool {
		return slices.ContainsFunc(m.StatusFeedbacks.Values,
			func(v workv1.FeedbackValue) bool { return v.Value.String != nil && *v.Value.String == text })
	})
}

// probe times disturb on each work, for -limit at most, and reports whether all ended in time.
// The samples start one after another but overlap, so a slow agent costs one limit and not many.
func (t *trial) probe(
	ctx context.Context, r row, b *batch, disturb func(context.Context, work) error,
) (inTime bool, err error) {
	figures := make([]figure, len(b.works))
	_, err = t.measure(ctx, fmt.Sprintf("%s x%d, with pauses,", r.id, len(b.works)), 0, func() error {
		return each(ctx, b.works, len(b.works), func(ctx context.Context, i int, w work) error {
			if err := pause(ctx, time.Duration(i)*probeGap); err != nil {
				return err
			}
			started := time.Now()
			ctx, cancel := context.WithTimeoutCause(ctx, t.limit, errLimit)
			defer cancel()
			err := disturb(ctx, w)
			if figures[i].Value = time.Since(started).Seconds(); errors.Is(err, errLimit) {
				figures[i], err = figure{Value: t.limit.Seconds(), Over: true}, nil
			}
			return err
		})
	})
	if err != nil {
		return false, err
	}
	for _, f := range figures {
		t.recordFigure(r, f)
	}
	return !slices.ContainsFunc(figures, func(f figure) bool { return f.Over }), nil
}

var errLimit = errors.New("-limit has passed")
