package main

import (
	"context"
	"embed"
	"net/http"

	"github.com/spokelet/spokelet/pkg/bundle"
	"github.com/spokelet/spokelet/pkg/render"
)

func init() { handlers = append(handlers, bundle.Render.Handle(renderSealed)) }

// renderSealed takes the network from every library. Charts are downloaded through a transport of their own.
func renderSealed(ctx context.Context, request bundle.Request) (bundle.Result, error) {
	http.DefaultTransport = http.NewFileTransportFS(embed.FS{})
	return render.Render(ctx, request)
}
