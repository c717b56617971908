package script

import "github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"

const kubeadmAPI = "kubeadm.k8s.io/v1beta4"

// object replaces kubeadm's own types, which could only be imported together with all of k8s.io/kubernetes.
type object = map[string]any

func initConfiguration(join Join, spec v1alpha1.Spec, version string) []object {
	return []object{{
		"apiVersion": kubeadmAPI, "kind": "InitConfiguration", "nodeRegistration": registration(join),
		// kubeadm always creates a token, which by default is valid for a day. Nothing uses it, so let it expire soon.
		"bootstrapTokens": []object{{"ttl": "1m"}},
	}, {
		"apiVersion": kubeadmAPI, "kind": "ClusterConfiguration", "clusterName": spec.ClusterName,
		"kubernetesVersion": "v" + version, "networking": object{"podSubnet": spec.PodNetwork.CIDR},
	}}
}

func joinConfiguration(join Join, endpoint string) []object {
	return []object{{
		"apiVersion": kubeadmAPI, "kind": "JoinConfiguration", "nodeRegistration": registration(join),
		"discovery": object{"bootstrapToken": object{
			"apiServerEndpoint": endpoint, "token": join.Token, "caCertHashes": []string{join.CAHash},
		}},
	}}
}

func registration(join Join) object {
	return object{"name": join.NodeName, "criSocket": "unix:///run/containerd/containerd.sock"}
}
