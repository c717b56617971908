package cli

import "github.com/spf13/cobra"

func init() {
	more = append(more, func(root *cobra.Command, _ *target) { root.AddCommand(renderCommand()) })
}
