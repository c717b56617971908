// Package health judges an object that is already in hand: whether it is
// healthy, and what a work's feedback and condition rules say of it. It makes
// no request and keeps no state.
//
// Completion is final. Once the Complete rule of an applied manifest has been
// true, the caller keeps that Report and passes it back in. The manifest then
// stays complete, even after its object has changed or has been deleted.
package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokelet/spokelet/pkg/work/message"
)

// Verdict says how healthy an object is, in the terms of kstatus.
type Verdict struct {
	Status  status.Status
	Message string
}

// The verdicts that need no look at an object's content.
var (
	Healthy     = Verdict{Status: status.CurrentStatus}
	Terminating = Verdict{status.TerminatingStatus, "The object is being deleted."}
	NotFound    = Verdict{status.NotFoundStatus, "The object does not exist."}
)

// Unknown is the verdict on an object that could not be read.
func Unknown(cause error) Verdict { return Verdict{status.UnknownStatus, cause.Error()} }

// Judge returns the verdict on a whole object.
func Judge(obj *unstructured.Unstructured) Verdict {
	result, err := status.Compute(obj)
	switch {
	case err != nil:
		return Unknown(err)
	case result.Status == status.CurrentStatus:
		return Healthy
	}
	return Verdict{result.Status, message.Clip(result.Message)}
}
