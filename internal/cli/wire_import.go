package cli

import "github.com/spf13/cobra"

func init() {
	more = append(more, func(root *cobra.Command, t *target) {
		root.AddCommand(importCommand(t))
		get, _, _ := root.Find([]string{"get"})
		get.AddCommand(getImportsCommand(t))
	})
}
