package work

import (
	"cmp"
	"context"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/internal/reconcile"
)

// eventBacklog bounds the events waiting for one server. Beyond it they are
// dropped: the log and the metrics still have them.
const eventBacklog = 256

// events records Kubernetes Events on the cluster and on the hub, behind the work itself.
type events struct {
	local, hub eventSink
}

type eventSink struct {
	client *kube.Client
	log    *zap.Logger
	queue  chan *corev1.Event
}

func newEvents(local, hub *kube.Client, log *zap.Logger) *events {
	return &events{
		local: eventSink{local, log, make(chan *corev1.Event, eventBacklog)},
		hub:   eventSink{hub, log, make(chan *corev1.Event, eventBacklog)},
	}
}

func (e *events) run(ctx context.Context) { reconcile.RunAll(ctx, e.local.run, e.hub.run) }

func (e *events) onObject(it *item, reason, message string) {
	about := corev1.ObjectReference{APIVersion: it.GroupVersion().String(), Kind: it.Kind, Namespace: it.id.namespace, Name: it.id.name}
	if it.live != nil {
		about.UID = it.live.uid
	}
	e.local.add(about, reason, message)
}

func (e *events) onWork(work *workv1.ManifestWork, reason, message string) {
	e.hub.add(corev1.ObjectReference{
		APIVersion: workv1.GroupVersion.String(), Kind: kube.ManifestWorks.Kind, Namespace: work.Namespace, Name: work.Name, UID: work.UID,
	}, reason, message)
}

func (e *events) onInventory(inventory *workv1.AppliedManifestWork, reason, message string) {
	if inventory != nil {
		e.local.add(corev1.ObjectReference{
			APIVersion: workv1.GroupVersion.String(), Kind: kube.AppliedManifestWorks.Kind, Name: inventory.Name, UID: inventory.UID,
		}, reason, message)
	}
}

func (s eventSink) add(about corev1.ObjectReference, reason, message string) {
	now := metav1.Now()
	select {
	case s.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "spokelet-", Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: reason, Message: clip(message),
		Source: corev1.EventSource{Component: "spokelet"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}:
	default:
	}
}

func (s eventSink) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-s.queue:
			if _, err := kube.Events.On(s.client).In(event.Namespace).Create(ctx, event); err != nil {
				s.log.Debug("an event was not recorded", zap.Error(err))
			}
		}
	}
}
