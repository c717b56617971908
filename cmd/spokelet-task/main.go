// Command spokelet-task runs one of the hub's heavy or untrusted tasks, and exits.
package main

import (
	"context"
	"embed"
	"net/http"
	"os"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/git"
	"github.com/spokelet/spokelet/internal/delivery/git/checkout"
	"github.com/spokelet/spokelet/internal/delivery/render"
	"github.com/spokelet/spokelet/internal/membership/agentchart"
	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/platform/task"
)

func main() {
	os.Exit(task.Serve(os.Args[1:],
		git.Checkout.Handle(checkout.Run), bundle.Render.Handle(renderSealed), bundle.GroupPicks.Handle(render.GroupPicks),
		clusterimport.Task.Handle(agentchart.Serve)))
}

// renderSealed takes the network from every library. Charts are downloaded through a transport of their own.
func renderSealed(ctx context.Context, request bundle.Request) (bundle.Result, error) {
	http.DefaultTransport = http.NewFileTransportFS(embed.FS{})
	return render.Render(ctx, request)
}
