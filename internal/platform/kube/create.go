package kube

import (
	"context"
	"net/http"
)

// CreateFrom is Create with a body of another type than the answer's.
func (r Resource[T]) CreateFrom(ctx context.Context, body any) (T, error) {
	return r.sendJSON(ctx, r.request(http.MethodPost), r.typed(body))
}
