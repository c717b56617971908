package apply

import (
	"context"
	"errors"
	"io"
	"net/url"
	"testing"
	"time"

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
		assert.True(t, isInterruption(err), "%v", err)
	}
	for _, err := range []error{
		nil, permanentError{errors.New("no name")}, apierrors.NewBadRequest(""), apierrors.NewForbidden(schema.GroupResource{}, "", io.EOF),
		apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, ""),
	} {
		assert.False(t, isInterruption(err), "%v", err)
	}
}

func TestRetries(t *testing.T) {
	failedAt, then := time.Unix(1000, 0), circumstances{objectVersion: "5"}
	fieldConflict := apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, "")
	for name, c := range map[string]struct {
		err        error
		later      time.Duration
		present    circumstances
		wait, ever bool
	}{
		"at once":                  {io.EOF, 0, then, true, true},
		"after the backoff":        {io.EOF, 10 * time.Second, then, false, true},
		"the object has changed":   {io.EOF, 0, circumstances{objectVersion: "6"}, false, true},
		"a namespace has arrived":  {io.EOF, 0, circumstances{objectVersion: "5", scopeChanges: 1}, false, true},
		"a conflict lasts longer":  {fieldConflict, 10 * time.Second, then, true, true},
		"the manifest is at fault": {permanentError{io.EOF}, time.Hour, circumstances{}, false, false},
	} {
		var f failure
		f.record(c.err, failedAt, then)
		wait, ever := f.retryIn(failedAt.Add(c.later), c.present)
		assert.Equal(t, c.wait, wait > 0, name)
		assert.Equal(t, c.ever, ever, name)
	}
}
