package expiry

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/spokelet/spokelet/internal/delivery/worksummary"
)

func TestDeadline(t *testing.T) {
	const finished = "2030-01-01T00:00:00Z"
	text := func(ttl any, complete string) string {
		return fmt.Sprintf(
			"spec: {deleteOption: {ttlSecondsAfterFinished: %v}}\nstatus: {conditions: [{type: Complete, status: %q, "+
				"lastTransitionTime: %q}]}\n", ttl, complete, finished)
	}
	for manifest, want := range map[string]string{
		text(90, "True"):            "2030-01-01T00:01:30Z",
		text(0, "True"):             finished,
		text(90, "False"):           "",
		text("null", "True"):        "",
		text(-1, "True"):            "",
		text(math.MaxInt64, "True"): "",
		text(0, "True") + "metadata: {deletionTimestamp: " + finished + "}":    "",
		"spec: {deleteOption: {ttlSecondsAfterFinished: 0}}":                   "",
		text(0, "True") + "metadata: {labels: {" + labelReplicaSet + ": a.b}}": "",
		"spec: {}": "",
		"null":     "",
	} {
		var w *worksummary.Work
		require.NoError(t, yaml.Unmarshal([]byte(manifest), &w))
		got := ""
		if deadline, ok := deadlineOf(w, time.Time{}); ok {
			seen, _ := deadlineOf(w, deadline.Add(time.Hour))
			assert.False(t, seen.Before(deadline.Add(time.Hour)), "the hub's own sighting comes first")
			got = deadline.UTC().Format(time.RFC3339)
		}
		assert.Equal(t, want, got, manifest)
	}
}
