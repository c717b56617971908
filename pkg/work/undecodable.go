package work

import (
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/undecodable"
)

// reasonUndecodable is the reason of Applied=False for a work whose spec cannot be decoded.
const reasonUndecodable = "SpecUndecodable"

// skipUndecodable reports whether part of the work's spec could not be decoded,
// and if so says that in its status. The missing part may be its manifests or
// its deleteOption, so nothing is applied, pruned or finalized until it is corrected.
func (r *run) skipUndecodable() bool {
	err := undecodable.Spec(r.work)
	if err == nil {
		return false
	}
	status := r.work.Status.DeepCopy()
	if meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: workv1.WorkApplied, Status: metav1.ConditionFalse, ObservedGeneration: r.work.Generation,
		Reason: reasonUndecodable, Message: "The work's objects are left as they are, because " + err.Error(),
	}) {
		r.log.Warn("a work is left alone", zap.String("work", r.work.Name), zap.Error(err))
	}
	r.reporter.submit(r.work, *status)
	r.state = r.stateOf(r.key)
	r.setState(stateFailed)
	return true
}
