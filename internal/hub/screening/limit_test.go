package screening

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func TestLimit(t *testing.T) {
	agent := auth.Identity{Cluster: "east", Agent: "one"}.User()
	same := func(*state.CSR) {}
	ownCluster := func(c *state.CSR) { c.Labels[clusterv1.ClusterNameLabelKey] = c.Name }
	ownAddOn := func(c *state.CSR) { c.Labels[ocm.LabelAddOn], c.Request = c.Name, nil }
	approved := func(reason string) func(*state.CSR) {
		return func(c *state.CSR) {
			c.Status = auth.WithVerdict(&c.CertificateSigningRequest, certificatesv1.CertificateApproved, reason, "").Status
		}
	}
	for name, test := range map[string]struct {
		submitter     string
		count, excess int
		change        func(*state.CSR)
	}{
		"one name, at the limit":   {"token", maxPerCertificate, 0, same},
		"one name":                 {"token", 400, 400 - maxPerCertificate, same},
		"a fleet":                  {"token", 5000, 0, ownCluster},
		"too many names":           {"token", maxPerToken + 3, 3, ownCluster},
		"many add-ons":             {agent, 500, 0, ownAddOn},
		"too many add-ons":         {agent, maxPerAgent + 3, 3, ownAddOn},
		"renewals":                 {agent, 20, 20 - maxPerCertificate, approved(v1alpha1.ReasonRenewal)},
		"approvals of an operator": {"token", 20, 0, approved("KubectlApprove")},
	} {
		var csrs []*state.CSR
		for i := range test.count {
			csr := &state.CSR{Screening: auth.Screening{Request: &auth.Request{}}}
			csr.Name, csr.ResourceVersion, csr.Labels = fmt.Sprint("csr-", i), fmt.Sprint(i+1), map[string]string{}
			test.change(csr)
			csrs = append(csrs, csr)
		}
		oldest := append([]*state.CSR(nil), csrs[:test.excess]...)
		kept, excess := limit(test.submitter, csrs)
		assert.Len(t, kept, test.count-test.excess, name)
		assert.ElementsMatch(t, oldest, excess, name)
	}
}
