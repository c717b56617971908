package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

type createOptions struct {
	writeFlags
	clientID string
	labels   map[string]string
}

func createClusterCommand(t *target) *cobra.Command {
	var o createOptions
	cmd := &cobra.Command{
		Use: "cluster NAME", Short: "Create a cluster beforehand, for the agent that has its client id",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.clientID == "" {
				o.clientID = rand.Text()
				cmd.PrintErrln("Client id, which the hub does not keep:", o.clientID)
			}
			cluster, err := o.cluster(args[0])
			if err != nil {
				return err
			}
			if o.output != "" {
				return printYAML(cmd.OutOrStdout(), cluster)
			}
			return t.onHub(cmd, o.timeout, func(ctx context.Context, c call) error { return o.run(ctx, c, cluster) })
		},
	}
	o.bind(cmd)
	o.bindOutput(cmd)
	cmd.Flags().StringVar(&o.clientID, "client-id", "", "a secret of 16 characters or more (default: a random one)")
	cmd.Flags().StringToStringVar(&o.labels, "label", nil, "a label for the cluster, as KEY=VALUE")
	return cmd
}

func (o *createOptions) cluster(name string) (*clusterv1.ManagedCluster, error) {
	if err := auth.ValidateClusterName(name); err != nil {
		return nil, err
	}
	key, err := auth.ClientKey(o.clientID)
	cluster := &clusterv1.ManagedCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: kube.ManagedClusters.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
	}
	maps.Copy(cluster.Labels, o.labels)
	cluster.Labels[v1alpha1.LabelClientKey] = key
	return cluster, err
}

func (o *createOptions) run(ctx context.Context, c call, cluster *clusterv1.ManagedCluster) error {
	api := kube.ManagedClusters.On(c.client)
	key := cluster.Labels[v1alpha1.LabelClientKey]
	same, err := api.List(ctx, kube.Selector{Labels: v1alpha1.LabelClientKey + "=" + key})
	switch {
	case err != nil:
	case len(same) > 0:
		err = fmt.Errorf("cluster %s already has this client id", same[0].Name)
	case o.dryRun:
		err = api.DryRunCreate(ctx, cluster)
	default:
		_, err = api.Create(ctx, cluster)
	}
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the hub already has a cluster %s: choose another name, or detach that one", cluster.Name)
	} else if err != nil {
		return err
	}
	c.sayf("%s: %s", cluster.Name, o.did("created"))
	c.sayf("Join it with any token, and with --client-id in place of --cluster-name.")
	return nil
}
