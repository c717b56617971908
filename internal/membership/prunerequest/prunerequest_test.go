package prunerequest

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/await"
)

func TestPruneRequestLapses(t *testing.T) {
	planned := &workv1.AppliedManifestWork{}
	planned.Status.EvictionStartTime = new(metav1.Now())
	require.ErrorAs(t, checkPruned(planned, planned), new(await.NotYet))
	require.NoError(t, checkPruned(planned, nil))
	require.ErrorContains(t, checkPruned(planned, &workv1.AppliedManifestWork{}), "returned")
}
