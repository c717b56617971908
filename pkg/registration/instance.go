package registration

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// answerWait is how long another agent has to replace a new value before this one counts as alone.
	answerWait = 2 * time.Second
	// cloneAfter is how often the value must be replaced in a row to prove a
	// clone. Once is not enough, because a restored hub brings back an older value.
	cloneAfter = 2
	// The quick times apply until a clone is reported, and the slow ones from then on. An interval is the least time
	// between two answers of one process. After a timeout with no answer, the other agent counts as gone.
	quickInterval, quickTimeout = 500 * time.Millisecond, 5 * time.Second
	slowInterval, slowTimeout   = 5 * time.Second, 15 * time.Second
)

// instance finds out whether another process acts as the same cluster.
//
// Nothing that is stored can tell a cluster from its copy, so the only evidence
// is a second writer. A process keeps a random value in its instance claim, and
// answers with a new one whenever it finds that value replaced. A predecessor
// that has stopped never answers, while two live processes keep taking turns.
type instance struct {
	claim string
	// current is the last value that this process is known to have stored.
	current string
	// next is the value that it is trying to store. The reply to that write may get lost.
	next string
	// renew asks for a new value even if the current one is still stored.
	renew bool
	// replaced counts how often in a row another writer has replaced the value.
	replaced int

	// seen has the instance claims of all the agent's processes, as last observed.
	seen map[string]string
	// changedAt is when any of those last changed, and storedAt when current was stored.
	changedAt, storedAt time.Time
	// answerBy is when the time for an answer to current ends.
	answerBy time.Time
}

// decision is what a process must do about its instance claim.
type decision struct {
	state CloneState
	// value is what the claim should hold. It is empty while the process must not write the status.
	value string
	// answer says that the write replaces the value of another process, which is waiting for it.
	answer bool
	// again, if positive, is when the decision may change without any event.
	again time.Duration
}

// interrupt notes a break in the watch of the cluster. The hub may have been
// restored meanwhile, so the count starts over. This process may also have been
// resumed from a snapshot, and then it shares its value with the original.
func (i *instance) interrupt() { i.renew, i.replaced = true, 0 }

func (i *instance) holdsClaim() bool { return i.current != "" && i.seen[i.claim] == i.current }

// observe takes in a state of the cluster, from the watch or from the reply to a write.
func (i *instance) observe(cluster *clusterv1.ManagedCluster, now time.Time) {
	claims := managedcluster.InstanceClaims(cluster)
	switch stored := claims[i.claim]; {
	case i.next != "" && stored == i.next:
		i.current, i.next, i.renew, i.storedAt = stored, "", false, now
		if i.seen[i.claim] != "" {
			i.answerBy = now.Add(answerWait)
		}
	case i.holdsClaim() && stored != i.current:
		i.replaced++
	}
	if !maps.Equal(claims, i.seen) {
		i.changedAt = now
	}
	i.seen = claims
}

// decide observes the cluster, and returns what follows from all that was observed.
func (i *instance) decide(cluster *clusterv1.ManagedCluster, now time.Time) (d decision) {
	i.observe(cluster, now)
	reported, interval, timeout := managedcluster.IsCloned(cluster), quickInterval, quickTimeout
	if reported {
		interval, timeout = slowInterval, slowTimeout
	}
	// pending reports whether a time lies ahead, and asks to be called again by then.
	pending := func(at time.Time) bool {
		left := at.Sub(now)
		if left > 0 {
			d.again = soonest(d.again, left)
		}
		return left > 0
	}

	settled := i.holdsClaim() && !i.renew
	if settled && (reported || i.replaced > 0) && !pending(i.changedAt.Add(timeout)) {
		reported, i.replaced = false, 0
	}
	switch {
	case reported, i.replaced >= cloneAfter:
		d.state = Cloned
	case i.replaced > 0, !settled && i.seen[i.claim] != "", pending(i.answerBy):
		d.state = Unconfirmed
	default:
		d.state = Alone
	}

	switch {
	case settled:
		d.value = i.current
	case i.renew, !reported && i.replaced < cloneAfter, !pending(i.storedAt.Add(interval)):
		if i.next == "" {
			i.next = rand.Text()
		}
		d.value, d.answer = i.next, i.replaced > 0
	}
	return d
}

// publish writes a decision into status, and keeps the claims of the agent's other processes.
func (i *instance) publish(status *clusterv1.ManagedClusterStatus, d decision) {
	claims := maps.Clone(i.seen)
	claims[i.claim] = d.value
	status.ClusterClaims = slices.DeleteFunc(status.ClusterClaims, func(claim clusterv1.ManagedClusterClaim) bool {
		return strings.HasSuffix(claim.Name, v1alpha1.ClaimInstanceSuffix)
	})
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		claim := clusterv1.ManagedClusterClaim{Name: name, Value: claims[name]}
		status.ClusterClaims = append(status.ClusterClaims, claim)
	}
	if d.state != Cloned {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionCloned)
		return
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionCloned, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonDuplicateAgent,
		Message: "Status reports, deletions of works and the proxy are paused, because " + managedcluster.ClonedProblem +
			". To fix this, " + managedcluster.ClonedFix + ".",
	})
}

// soonest returns the shorter of two delays, where zero means never.
func soonest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
