package e2e

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
)

// onOldest reports whether the shared managed cluster is the oldest that is supported.
func onOldest() bool { return strings.HasPrefix(os.Getenv("SPOKELET_TEST_KUBE_VERSION"), "1.22.") }

// whoWasAudited is whoAmI for a cluster that has no SelfSubjectReview.
func (c caller) whoWasAudited(t require.TestingT, api string) string {
	mark, uri := spoke.AuditNow(), "/version?nonce="+rand.Text()
	c.expect(t, http.StatusOK, http.MethodGet, api+uri, "")
	var user authenticationv1.UserInfo
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		events, _, err := spoke.AuditEvents(mark)
		require.NoError(c, err)
		for _, e := range events {
			if e.URI == uri {
				user.Username, user.Groups = e.ImpersonatedUser, e.ImpersonatedGroups
				return
			}
		}
		c.Errorf("%s is not in the audit log", uri)
	}, patience, tick)
	text, err := json.Marshal(user)
	require.NoError(t, err)
	return string(text)
}

func TestOldestClusterCannotBeAHub(t *testing.T) {
	if !onOldest() {
		t.Skip("run `make test-oldest`")
	}
	spoke.mustFail(t, []string{"init", "--external"}, "1.22", "needs 1.30 or later")
}
