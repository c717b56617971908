package e2e

import (
	"os"
	"testing"
)

func TestOldestClusterCannotBeAHub(t *testing.T) {
	if os.Getenv("SPOKELET_TEST_KUBE_VERSION") != "1.22.4" {
		t.Skip("run `make test-oldest`")
	}
	spoke.mustFail(t, []string{"init", "--external"}, "1.22.4", "needs 1.30 or later")
}
