package cli

import "github.com/spf13/cobra"

func init() {
	more = append(more, func(root *cobra.Command, t *target) { root.AddCommand(whyCommand(t), dashboardCommand(t)) })
}
