package harness

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/retry"
)

// podFinalizer keeps a pod until its process has ended, as a kubelet does.
const podFinalizer = "spokelet.io/process"

// RunStockPods stands in for a kubelet until ctx ends: it runs each pod of the
// stock operator and its agents as a process, with a folder under dir for its log.
// What fails is tried again, and passed to report.
func (p Programs) RunStockPods(ctx context.Context, dir, kubeconfig string, client *kube.Client, report func(error)) {
	running := map[types.UID]*sandbox.Process{}
	defer func() {
		for _, process := range running {
			process.Kill()
		}
	}()
	for retry.Sleep(ctx, 200*time.Millisecond) {
		all, err := pods.On(client).
			List(ctx, kube.Selector{Labels: "app in (klusterlet,klusterlet-agent,klusterlet-registration-agent,klusterlet-manifestwork-agent)"})
		for _, pod := range all {
			var failure error
			switch process, api := running[pod.UID], pods.On(client).In(pod.Namespace); {
			case pod.DeletionTimestamp != nil:
				if process != nil {
					process.Kill()
				}
				_, failure = api.SetFinalizer(ctx, pod, podFinalizer, false)
			case !slices.Contains(pod.Finalizers, podFinalizer):
				_, failure = api.SetFinalizer(ctx, pod, podFinalizer, true)
			case process == nil || ended(process):
				if process, failure = p.startPod(ctx, filepath.Join(dir, pod.Name), kubeconfig, client, pod); failure == nil {
					running[pod.UID] = process
				}
			}
			err = errors.Join(err, failure)
		}
		if err != nil && ctx.Err() == nil {
			report(err)
		}
	}
}

func ended(process *sandbox.Process) bool {
	select {
	case <-process.Done():
		return true
	default:
		return false
	}
}

func (p Programs) startPod(
	ctx context.Context, dir, kubeconfig string, client *kube.Client, pod *corev1.Pod,
) (*sandbox.Process, error) {
	container := pod.Spec.Containers[0]
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.Secret == nil {
			continue
		}
		secret, err := kube.Secrets.On(client).In(pod.Namespace).Get(ctx, volume.Secret.SecretName)
		if err != nil {
			return nil, err
		}
		err = os.MkdirAll(filepath.Join(dir, mount.MountPath), 0o700)
		for key, data := range secret.Data {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, mount.MountPath, key), data, 0o600))
		}
		if err != nil {
			return nil, err
		}
	}
	args := slices.Concat(container.Args[1:], []string{"--kubeconfig", kubeconfig, "--namespace", pod.Namespace})
	if args[0] == "agent" {
		args = append(args, "--hub-kubeconfig-dir=/spoke/hub-kubeconfig")
	}
	for i, arg := range args {
		args[i] = strings.Replace(arg, "=/spoke/", "="+dir+"/spoke/", 1)
	}
	return p.startStock(dir, path.Base(container.Args[0]), args)
}
