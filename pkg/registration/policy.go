package registration

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// RenewalTime is a point at 70-80% of the certificate's life. It follows from
// the certificate, so a fleet spreads out and a restart does not draw again.
//
// obtained is when this process got the certificate, or zero. Signers backdate,
// so a very short life or a fast clock can make it due on arrival; it is then
// kept for half of what is left, instead of renewed without pause.
func RenewalTime(certificate *x509.Certificate, obtained time.Time) time.Time {
	sum := sha256.Sum256(certificate.Raw)
	share := 0.7 + 0.1*float64(binary.BigEndian.Uint32(sum[:]))/math.MaxUint32
	due := certificate.NotBefore.Add(time.Duration(share * float64(certificate.NotAfter.Sub(certificate.NotBefore))))
	if halfway := obtained.Add(certificate.NotAfter.Sub(obtained) / 2); !obtained.IsZero() && halfway.After(due) {
		return halfway
	}
	return due
}

// regainPause keeps a fleet from flooding a hub that refuses each certificate that it issues.
func regainPause(regains int) time.Duration {
	if regains == 0 {
		return 0
	}
	return min(rejectionDelay<<min(regains, 6), 5*time.Minute)
}

// trouble is what has kept the agent from its hub for long enough to act on.
type trouble int

const (
	untroubled trouble = iota
	// forbidden: the hub knows the certificate, and grants it nothing.
	forbidden
	// unknown: the hub does not know the certificate's CA.
	unknown
	// untrusted: the agent does not know the hub's.
	untrusted
	// lost: the hub has been out of reach for the failover time.
	lost
)

// remedy is what the agent does when its credential does not stand.
type remedy struct {
	// move first tries the certificate at the other entrances.
	move bool
	// ask is the request to make with the token, if any.
	ask    purpose
	reason string
}

// remedyFor returns the zero remedy if the credential stands. current and offered may be nil.
//
// A hub that forbids the agent may mean to. So that alone is no reason to take
// a new name: someone must also have given the agent a new bootstrap credential.
func remedyFor(current *credential, offered *bootstrap, t trouble, now time.Time) remedy {
	fresh := offered.isNew(current)
	switch {
	case current == nil:
		return remedy{ask: join, reason: "the agent has no certificate"}
	case !now.Before(current.certificate.Leaf.NotAfter):
		return remedy{ask: regain, reason: "the certificate expired at " + current.certificate.Leaf.NotAfter.Format(time.RFC3339)}
	case offered == nil:
		return remedy{}
	case fresh && offered.index(current.hub) < 0:
		return remedy{move: true, ask: regain, reason: fmt.Sprintf("the bootstrap kubeconfig leads to %s, not %s", offered.entrances[0].hub.Server, current.hub.Server)}
	case fresh && t == forbidden:
		return remedy{ask: join, reason: "the hub rejects the agent, and there is a new bootstrap kubeconfig"}
	case t == unknown:
		return remedy{ask: regain, reason: "the hub no longer knows the certificate's CA"}
	case fresh && (t == untrusted || t == lost), t == lost && len(offered.entrances) > 1:
		return remedy{move: true, reason: current.hub.Server + " is out of reach"}
	}
	return remedy{}
}
