package registration

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// RenewalTime returns a time at 70-80% of the certificate's life. It is derived from a hash of the
// certificate, so a fleet's renewals are spread out and a restart does not change the time.
//
// obtained is when this process got the certificate, or zero. Signers backdate certificates, so with a
// very short life or a fast clock one can be due as soon as it arrives. It is then kept for half of
// its remaining life, so that the agent does not renew without pause.
func RenewalTime(certificate *x509.Certificate, obtained time.Time) time.Time {
	sum := sha256.Sum256(certificate.Raw)
	share := 0.7 + 0.1*float64(binary.BigEndian.Uint32(sum[:]))/math.MaxUint32
	due := certificate.NotBefore.Add(time.Duration(share * float64(certificate.NotAfter.Sub(certificate.NotBefore))))
	if halfway := obtained.Add(certificate.NotAfter.Sub(obtained) / 2); !obtained.IsZero() && halfway.After(due) {
		return halfway
	}
	return due
}

// regainPause is the wait before the next regain. It keeps a fleet from
// flooding a hub that refuses each certificate that it issues.
func regainPause(regains int) time.Duration {
	if regains == 0 {
		return 0
	}
	return min(rejectionDelay<<min(regains, 6), 5*time.Minute)
}

// accessProblem is why the agent cannot read its ManagedCluster on the hub.
type accessProblem int

const (
	noProblem accessProblem = iota
	// forbidden means that the hub authenticates the certificate, but grants it no rights.
	forbidden
	// unauthenticated means that the hub does not trust the CA of the agent's certificate.
	unauthenticated
	// hubUntrusted means that the agent does not trust the CA of the hub's certificate.
	hubUntrusted
	// unreachable means that the hub does not answer.
	unreachable
)

// recovery is what the agent does when it has no credential that works.
type recovery struct {
	// tryOtherEndpoints says to first try the present certificate at the other endpoints.
	tryOtherEndpoints bool
	// request is the purpose of the CSR to submit with the join token, or empty for none.
	request csrPurpose
	reason  string
}

// recoveryFor returns the zero recovery if the credential is to stay in use. current and bootstrap may be nil.
//
// A hub may forbid the agent on purpose, as after a detach. So the agent joins under a new
// name only if someone has also given it a new bootstrap kubeconfig.
func recoveryFor(current *credential, bootstrap *bootstrapConfig, t accessProblem, now time.Time) recovery {
	fresh := bootstrap.isNew(current)
	switch {
	case current == nil:
		return recovery{request: join, reason: "the agent has no certificate"}
	case !now.Before(current.certificate.Leaf.NotAfter):
		expiry := current.certificate.Leaf.NotAfter.Format(time.RFC3339)
		return recovery{request: regain, reason: "the certificate expired at " + expiry}
	case bootstrap == nil:
		return recovery{}
	case fresh && bootstrap.index(current.hub) < 0:
		reason := fmt.Sprintf("the bootstrap kubeconfig leads to %s, not %s",
			bootstrap.endpoints[0].hub.Server, current.hub.Server)
		return recovery{tryOtherEndpoints: true, request: regain, reason: reason}
	case fresh && t == forbidden:
		return recovery{request: join, reason: "the hub rejects the agent, and there is a new bootstrap kubeconfig"}
	case t == unauthenticated:
		return recovery{request: regain, reason: "the hub no longer knows the certificate's CA"}
	case fresh && (t == hubUntrusted || t == unreachable), t == unreachable && len(bootstrap.endpoints) > 1:
		return recovery{tryOtherEndpoints: true, reason: current.hub.Server + " is out of reach"}
	}
	return recovery{}
}
