package kube

import (
	"context"
	"net/http"
)

// CreateSubresource posts obj, which must carry its own apiVersion and kind,
// to a subresource of the named object.
func (r Resource[T]) CreateSubresource(ctx context.Context, name, subresource string, obj T) (T, error) {
	return r.sendJSON(ctx, r.request(http.MethodPost).Name(name).SubResource(subresource), obj)
}
