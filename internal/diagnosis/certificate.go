package diagnosis

import (
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/membership/stockagent"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

const conditionRotated = ocm.ConditionCertificateRotated

// Rotation is what an agent reports of its certificate.
type Rotation struct {
	// Expires is zero if the agent does not say.
	Expires time.Time
	Failing bool
	message string
}

// RotationOf returns what a cluster's agent reports of its certificate.
func RotationOf(cluster *clusterv1.ManagedCluster) (r Rotation) {
	if r.Expires = agentinfo.Of(cluster).CertificateExpires(); r.Expires.IsZero() {
		r.Expires = stockagent.CertificateExpires(cluster)
	}
	if condition := meta.FindStatusCondition(cluster.Status.Conditions, conditionRotated); condition != nil {
		r.Failing, r.message = condition.Status == metav1.ConditionFalse, condition.Message
	}
	return r
}

// Expires returns when the agent's certificate expires, or zero if that is not known.
func (s *Snapshot) Expires() (expires time.Time) {
	if s.Cluster.Value == nil {
		return expires
	}
	// After a replacement, the status describes the old agent until the new one reports.
	if expires = RotationOf(s.Cluster.Value).Expires; expires.After(s.Now) {
		return expires
	}
	for _, request := range s.approved() {
		issued, err := cert.ParseCertsPEM(request.CSR.Status.Certificate)
		if err == nil && (expires.IsZero() || request.CSR.CreationTimestamp.After(expires)) {
			expires = issued[0].NotAfter
		}
	}
	return expires
}

// approved returns the approved CSRs of the name's holder, or everyone's if the hub knows of no holder.
func (s *Snapshot) approved() []auth.Request {
	identity := s.Identity.Value
	return s.requests(func(r auth.Request) bool {
		if verdict := auth.Verdict(r.CSR); verdict == nil || verdict.Type == certificatesv1.CertificateDenied {
			return false
		}
		return identity == nil || r.User() == identity.Spec.User ||
			identity.Spec.User == "" && !slices.Contains(identity.Spec.Retired, r.User())
	})
}

func (s *Snapshot) certificate() Finding {
	cluster, identity := s.Cluster.Value, s.Identity.Value
	if cluster == nil {
		return unread("the cluster")
	}
	expires, rotation := s.Expires(), RotationOf(cluster)
	if !s.holding().Bound && (expires.IsZero() || identity != nil) {
		return s.unissued()
	}
	switch {
	case !expires.IsZero() && expires.Before(s.Now):
		return s.adviseJoin(found(Broken, "it expired %s ago, at %s", s.age(expires), expires.UTC().Format(time.RFC3339)))
	case rotation.Failing:
		failing := found(Broken, "the agent cannot renew it").with(rotation.message)
		renewals := s.requests(func(r auth.Request) bool {
			return r.SubmittedByAgent() && auth.Verdict(r.CSR) == nil && s.holds(r)
		})
		if len(renewals) > 0 {
			last := renewals[len(renewals)-1]
			return failing.fix(checkHub+"; if it does, it found the renewal irregular, so read that before you approve it",
				"kubectl describe csr "+csrWord(last))
		}
		return failing.fix("read the cause in the agent's log or /readyz", "")
	case expires.IsZero():
		return found(OK, "it has one, but its agent does not report until when")
	}
	return found(OK, "it is valid for %s more, until %s",
		duration.HumanDuration(expires.Sub(s.Now)), expires.UTC().Format(time.RFC3339))
}

func (s *Snapshot) holds(request auth.Request) bool {
	return s.Identity.Value == nil || s.Identity.Value.Spec.User == request.User()
}

// unissued explains an accepted cluster whose name no agent holds.
func (s *Snapshot) unissued() Finding {
	if approved := s.approved(); len(approved) > 0 {
		last := approved[len(approved)-1]
		if len(last.CSR.Status.Certificate) > 0 {
			return found(Broken, "it is issued, but the hub has not bound the cluster's rights to it").fix(checkHub, "")
		}
		return found(Broken, "it has none yet").with(auth.Unsigned(last.CSR.Name).Error()).
			fix("check the hub's signer", "kubectl describe csr "+csrWord(last))
	}
	switch identity := s.Identity.Value; {
	case identity != nil && len(identity.Spec.Retired) > 0:
		return s.adviseJoin(found(Broken,
			"its agent's certificate was retired when the cluster was deleted or replaced, and gets no rights again"))
	case s.CSRs.Forbidden:
		return unread("its requests")
	}
	return s.adviseJoin(found(Broken, "it has none: no agent has asked to join under this name"))
}
