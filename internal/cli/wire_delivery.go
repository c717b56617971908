package cli

import "github.com/spf13/cobra"

func init() {
	more = append(more, func(root *cobra.Command, t *target) {
		root.AddCommand(
			group("group", "Create or delete a group of clusters", createGroupCommand(t), deleteGroupCommand(t)),
			group("label", "Set or remove a cluster's labels", labelClusterCommand(t)),
			repoCommand(t),
		)
		get, _, _ := root.Find([]string{"get"})
		get.AddCommand(getGroupsCommand(t), getDeliveriesCommand(t), getReposCommand(t))
		remove, _, _ := root.Find([]string{"delete"})
		remove.AddCommand(deleteDeliveryCommand(t))
	})
}
