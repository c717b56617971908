// Command spokelet-task runs one of the hub's heavy or untrusted tasks, and exits.
package main

import (
	"context"
	"embed"
	"net/http"
	"os"

	"github.com/spokelet/spokelet/internal/importing"
	"github.com/spokelet/spokelet/internal/importing/installer"
	"github.com/spokelet/spokelet/internal/task"
	"github.com/spokelet/spokelet/pkg/bundle"
	"github.com/spokelet/spokelet/pkg/render"
	"github.com/spokelet/spokelet/pkg/source"
	"github.com/spokelet/spokelet/pkg/source/checkout"
)

func main() {
	os.Exit(task.Serve(os.Args[1:],
		source.Checkout.Handle(checkout.Run), bundle.Render.Handle(renderSealed), bundle.GroupPicks.Handle(render.GroupPicks),
		importing.Task.Handle(installer.Serve)))
}

// renderSealed takes the network from every library. Charts are downloaded through a transport of their own.
func renderSealed(ctx context.Context, request bundle.Request) (bundle.Result, error) {
	http.DefaultTransport = http.NewFileTransportFS(embed.FS{})
	return render.Render(ctx, request)
}
