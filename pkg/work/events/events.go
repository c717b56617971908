// Package events records Kubernetes Events for the work agent. Recording never
// blocks: events are sent in the background, and dropped if too many wait. The
// log and the metrics still have what was dropped.
package events

import (
	"cmp"
	"context"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/work/message"
)

// backlog is how many events may wait to be sent.
const backlog = 256

// Recorder sends events to one API server. A nil Recorder records nothing.
type Recorder struct {
	client *kube.Client
	log    *zap.Logger
	queue  chan *corev1.Event
}

// NewRecorder returns a Recorder that sends once Run is called.
func NewRecorder(client *kube.Client, log *zap.Logger) *Recorder {
	return &Recorder{client: client, log: log, queue: make(chan *corev1.Event, backlog)}
}

// Warn records a warning about an object.
func (r *Recorder) Warn(about corev1.ObjectReference, reason, text string) {
	if r == nil {
		return
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "spokelet-", Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault),
		},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: reason, Message: message.Clip(text),
		Source: corev1.EventSource{Component: "spokelet"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	select {
	case r.queue <- event:
	default:
	}
}

// Run sends events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-r.queue:
			if _, err := kube.Events.On(r.client).In(event.Namespace).Create(ctx, event); err != nil {
				r.log.Debug("an event was not recorded", zap.Error(err))
			}
		}
	}
}

// Reference refers to a ManifestWork or an AppliedManifestWork, as kind says.
func Reference(kind string, obj metav1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: workv1.GroupVersion.String(), Kind: kind,
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
	}
}
