package harness

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

var pods = kube.Type[*corev1.Pod]{Version: "v1", Kind: "Pod", Resource: "pods"}

// MockKubelet adds a ready node, whose kubelet is handler, and a pod on it in
// the namespace default. Both get name. The API server then takes the pod's
// logs from handler's /containerLogs/default/NAME/CONTAINER.
func MockKubelet(
	ctx context.Context, client *kube.Client, name string, containers []string, handler http.Handler,
) (stop func() error, err error) {
	server := httptest.NewTLSServer(handler)
	address := server.Listener.Addr().(*net.TCPAddr)
	stop = func() error {
		defer server.Close()
		server.CloseClientConnections()
		ctx := context.WithoutCancel(ctx)
		_, podErr := pods.On(client).In(metav1.NamespaceDefault).Delete(ctx, name, "")
		_, nodeErr := kube.Nodes.On(client).Delete(ctx, name, "")
		return errors.Join(podErr, nodeErr)
	}

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	pod := &corev1.Pod{ObjectMeta: node.ObjectMeta, Spec: corev1.PodSpec{
		// The node sends no heartbeat, which must not get the pod evicted.
		NodeName:                      name,
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		TerminationGracePeriodSeconds: new(int64(0)),
	}}
	for _, container := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container, Image: "none"})
	}
	if _, err = kube.Nodes.On(client).Create(ctx, node); err == nil {
		_, err = pods.On(client).In(metav1.NamespaceDefault).Create(ctx, pod)
	}
	if err != nil {
		return nil, errors.Join(err, stop())
	}
	return stop, nil
}
