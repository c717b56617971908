package stockagent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

func TestCertificateExpires(t *testing.T) {
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for message, want := range map[string]time.Time{
		"starting from 2029-01-01 00:00:00 +0000 UTC to 2030-01-31 12:00:00 +0000 UTC": noon,
		"The certificate of agent a is valid until 2030-01-31T12:00:00Z. It fails.":    noon,
		"The certificate of agent a is valid until tomorrowZ.":                         {},
		"": {},
	} {
		cluster := &clusterv1.ManagedCluster{}
		cluster.Status.Conditions = []metav1.Condition{{Type: ocm.ConditionCertificateRotated, Message: message}}
		assert.Equal(t, want, CertificateExpires(cluster), message)
	}
	assert.Zero(t, CertificateExpires(&clusterv1.ManagedCluster{}))
}
