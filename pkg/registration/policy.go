package registration

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// renewalTime is a point at 70-80% of the certificate's life. It follows from
// the certificate, so a fleet spreads out and a restart does not draw again.
//
// obtained is when this process got the certificate, or zero. Signers backdate,
// so a very short life or a fast clock can make it due on arrival; it is then
// kept for half of what is left, instead of renewed without pause.
func renewalTime(certificate *x509.Certificate, obtained time.Time) time.Time {
	sum := sha256.Sum256(certificate.Raw)
	share := 0.7 + 0.1*float64(binary.BigEndian.Uint32(sum[:]))/math.MaxUint32
	due := certificate.NotBefore.Add(time.Duration(share * float64(certificate.NotAfter.Sub(certificate.NotBefore))))
	if halfway := obtained.Add(certificate.NotAfter.Sub(obtained) / 2); !obtained.IsZero() && halfway.After(due) {
		return halfway
	}
	return due
}

// whyJoin says why the agent must join anew, or "" if its credential stands.
// current and offered may be nil; rejected says that the hub refuses current.
//
// A hub that rejects the agent may mean to. So that alone is no reason:
// someone must also have given the agent a new bootstrap credential.
func whyJoin(current *credential, offered *bootstrap, rejected bool, now time.Time) string {
	switch {
	case current == nil:
		return "the agent has no certificate"
	case !now.Before(current.certificate.Leaf.NotAfter):
		return "the certificate expired at " + current.certificate.Leaf.NotAfter.Format(time.RFC3339)
	case offered == nil || offered.digest == current.bootstrap:
		return ""
	case !offered.hub.sameRoute(current.hub):
		return fmt.Sprintf("the bootstrap kubeconfig leads to %s, not %s", offered.hub.Server, current.hub.Server)
	case rejected:
		return "the hub rejects the agent, and there is a new bootstrap kubeconfig"
	}
	return ""
}
