package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// maxDeliveryBytes leaves room for the rest of the object under etcd's limit of 1.5 MiB.
const maxDeliveryBytes = 1 << 20

func checkDeliveryName(name string) error { return checkLabelName("delivery name", name) }

func deliveryNamed(name string) workOwner[*v1alpha1.Delivery] {
	return workOwner[*v1alpha1.Delivery]{
		noun: "delivery", plural: "deliveries", name: name, kind: kube.Deliveries,
		status: func(d *v1alpha1.Delivery) v1alpha1.GitRepoStatus {
			return v1alpha1.GitRepoStatus{RolloutStatus: d.Status}
		},
	}
}

// applyDelivery runs apply with --group or -l, which writes a Delivery instead of a single work.
func (o *applyOptions) applyDelivery(cmd *cobra.Command, t *target, name string) error {
	delivery, err := o.delivery(cmd, name)
	if err != nil {
		return err
	}
	if o.output != "" {
		return printYAML(cmd.OutOrStdout(), delivery)
	}
	return t.onHub(cmd, o.timeout, func(ctx context.Context, c call) error {
		owner := deliveryNamed(name)
		before, err := owner.writable(ctx, c)
		if err != nil {
			return err
		}
		opts := kube.ApplyOptions{FieldManager: "spokectl", Force: true}
		var written *v1alpha1.Delivery
		if o.dryRun {
			written, err = owner.api(c).DryRunApply(ctx, name, delivery, opts)
		} else {
			written, _, err = owner.api(c).Apply(ctx, name, delivery, opts)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", owner, err)
		}
		return owner.wrote(ctx, c, before, written, &o.targetFlags, o.writeFlags, o.wait)
	})
}

func (o *applyOptions) delivery(cmd *cobra.Command, name string) (delivery *v1alpha1.Delivery, err error) {
	if err := checkDeliveryName(name); err != nil {
		return nil, err
	}
	delivery = &v1alpha1.Delivery{TypeMeta: typeOf(kube.Deliveries), ObjectMeta: metav1.ObjectMeta{Name: name}}
	if delivery.Spec.Targets, err = o.targets(cmd); err != nil {
		return nil, err
	}
	objects, size, err := o.read(cmd)
	if err != nil {
		return nil, err
	}
	for _, obj := range objects {
		if len(obj.Manifest) > v1alpha1.MaxWorkBytes {
			return nil, fmt.Errorf("%s takes %d bytes, and a work holds at most %d: make it smaller",
				objectName(obj.Kind, obj.Namespace, obj.Name), len(obj.Manifest), v1alpha1.MaxWorkBytes)
		}
		delivery.Spec.Objects = append(delivery.Spec.Objects, v1alpha1.DeliveryObject{
			Manifest: runtime.RawExtension{Raw: obj.Manifest}, Resource: obj.Resource, Keep: &obj.Keep, Ignore: obj.Ignore,
		})
	}
	if size > maxDeliveryBytes {
		return nil, fmt.Errorf("the manifests take %d bytes, and a delivery holds at most %d: "+
			"split them over several, or deliver them from Git", size, maxDeliveryBytes)
	}
	return delivery, nil
}

func getDeliveriesCommand(t *target) *cobra.Command {
	l := listing[*v1alpha1.Delivery]{
		noun: "delivery", plural: "deliveries", kind: kube.Deliveries,
		header: []string{"NAME", "READY", "STATE", "AGE", "MESSAGE"},
		row: func(d *v1alpha1.Delivery) []string {
			ready, state, message := rolloutCells(d, d.Status)
			return []string{d.Name, ready, state, age(d.CreationTimestamp), message}
		},
	}
	return l.command(t, "List the Deliveries, with how many of their clusters are ready")
}

func deleteDeliveryCommand(t *target) *cobra.Command {
	var flags removalFlags
	cmd := &cobra.Command{
		Use: "delivery NAME", Aliases: []string{"deliveries"}, Args: oneNamed("delivery", checkDeliveryName),
		Short: "Delete a Delivery, and with it the objects that it created",
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.onHub(cmd, flags.timeout, func(ctx context.Context, c call) error {
				return deliveryNamed(args[0]).remove(ctx, c, flags)
			})
		},
	}
	flags.bindRemoval(cmd)
	return cmd
}
