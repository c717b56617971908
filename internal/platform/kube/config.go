package kube

import (
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ConfigFlags are --kubeconfig and --context. Unset, the usual rules apply:
// $KUBECONFIG, ~/.kube/config, then the pod's service account.
type ConfigFlags struct {
	Kubeconfig string
	Context    string
}

// Bind registers the flags; which says what cluster they name.
func (f *ConfigFlags) Bind(flags *pflag.FlagSet, which string) {
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "", "kubeconfig file of "+which)
	flags.StringVar(&f.Context, "context", "", "kubeconfig context to use")
}

// Loader returns the kubeconfig that the flags select.
func (f ConfigFlags) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: f.Context})
}

// Config returns the settings of the selected server.
func (f ConfigFlags) Config() (*rest.Config, error) {
	config, err := f.Loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: pass --kubeconfig or set %s", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("load kubeconfig: %w", err)
	}
	return config, nil
}

// Client returns a client for the selected server.
func (f ConfigFlags) Client(opts Options) (*Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	return New(config, opts)
}
