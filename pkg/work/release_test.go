package work

import (
	"context"
	"errors"
	"io"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A work waits for an interrupted successor without limit, so a fault of the manifest must not count.
func TestInterruption(t *testing.T) {
	for _, err := range []error{
		&url.Error{Op: "Patch", Err: io.EOF}, context.DeadlineExceeded, apierrors.NewUnauthorized(""), apierrors.NewTooManyRequests("", 1),
		apierrors.NewInternalError(io.EOF), apierrors.NewConflict(schema.GroupResource{}, "raced", io.EOF),
	} {
		assert.True(t, interruption(err), "%v", err)
	}
	for _, err := range []error{
		nil, permanent{errors.New("no name")}, apierrors.NewBadRequest(""), apierrors.NewForbidden(schema.GroupResource{}, "", io.EOF),
		apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, ""),
	} {
		assert.False(t, interruption(err), "%v", err)
	}
}
