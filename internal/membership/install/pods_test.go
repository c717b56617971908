package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestHubPod(t *testing.T) {
	render := func(set ...string) (*Release, corev1.PodSpec) {
		release, err := Hub(t.Context(), HubValues{Pods: with(set...).Pods})
		require.NoError(t, err)
		return release, typed[appsv1.Deployment](t, release, "Deployment", "spokelet-hub").Spec.Template.Spec
	}
	const flag = "--webhook-addr=:8090"
	_, pod := render()
	assert.NotContains(t, pod.Containers[0].Args, flag)
	assert.Equal(t, []corev1.VolumeMount{{Name: pod.Volumes[0].Name, MountPath: "/tmp"}}, pod.Containers[0].VolumeMounts)
	assert.Equal(t, "2Gi", pod.Volumes[0].EmptyDir.SizeLimit.String())

	release, pod := render("webhook.enabled=true")
	assert.Contains(t, pod.Containers[0].Args, flag)
	service := typed[corev1.Service](t, release, "Service", "spokelet-hub-webhook")
	assert.Contains(t, pod.Containers[0].Ports,
		corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.StrVal, ContainerPort: 8090})
	assert.Equal(t, "spokelet-hub", service.Labels[labelChart])
}
