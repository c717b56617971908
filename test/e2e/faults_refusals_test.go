package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokelet/spokelet/test/harness"
)

func TestRefusedCertificateIsRegainedEverLessOften(t *testing.T) {
	t.Parallel()
	m, proxy := newMember(t, nameOf(t)), startFaultProxy(t, hub)
	m.setBootstrap(bootstrapKubeconfig(t, proxy.URL, hub.CA, hub.joinToken(t)))
	m.start("registration").accept()
	first := m.certificate(t)

	proxy.Intercept(func(req *http.Request) harness.Answer {
		if len(req.TLS.PeerCertificates) > 0 {
			return harness.Answer{Code: http.StatusUnauthorized}
		}
		return passedOn
	})
	proxy.Drop()
	m.awaitRenewal(first)
	awaitCause(t, m.agent, "has just issued that certificate")

	proxy.Intercept(nil)
	awaitReady(t, m.agent)
	assert.Equal(t, first.user, m.certificate(t).user)
}
