package clusterimport

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// SettingsName is the ConfigMap, in the hub's namespace, in which its chart keeps the Settings.
const SettingsName = "spokelet-import"

// Settings are the defaults of all imports to a hub.
type Settings struct {
	HubAPIServer string `json:"hubAPIServer"`
	CAData       []byte `json:"caData"`
	// ExternalHub is true if the hub runs outside a pod. Its kubeconfig then has an address that agents can use too.
	ExternalHub bool `json:"externalHub"`

	Image    string          `json:"image"`
	External bool            `json:"external"`
	Values   json.RawMessage `json:"values"`
}

// ReadSettings returns a hub's settings.
func ReadSettings(ctx context.Context, hub *kube.Client) (settings Settings, err error) {
	stored, err := kube.ConfigMaps.On(hub).In(ocm.HubNamespace).Get(ctx, SettingsName)
	if err == nil {
		err = json.Unmarshal([]byte(stored.Data["settings.json"]), &settings)
	}
	if err != nil {
		return settings, fmt.Errorf("read the ConfigMap %s/%s, which `spokectl init` writes: %w",
			ocm.HubNamespace, SettingsName, err)
	}
	return settings, nil
}

// Agent describes the agent to install on a cluster. If neither image nor external is given, the settings decide.
func (s Settings) Agent(clusterName, image string, external bool) Agent {
	if image == "" && !external {
		image, external = s.Image, s.External
	}
	return Agent{
		ClusterName: clusterName, Hub: Address{Server: s.HubAPIServer, CA: s.CAData},
		Image: image, External: external, Values: []json.RawMessage{s.Values},
	}
}
