package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAStreamCountsOnce(t *testing.T) {
	events, _, err := readAudit(strings.NewReader(`{"stage":"ResponseStarted","verb":"watch"}
{"stage":"ResponseStarted","verb":"get","objectRef":{"subresource":"proxy"}}
{"stage":"ResponseComplete","verb":"watch"}
{"stage":"Panic","verb":"get","objectRef":{"subresource":"proxy"}}
{"stage":"ResponseComplete","verb":"list"}
{"stage":"ResponseStarted","verb":"create","responseStatus":{"code":401}}
`), 0)
	require.NoError(t, err)
	require.Equal(t,
		[]AuditEvent{{Verb: "watch"}, {Verb: "get", Subresource: "proxy"}, {Verb: "list"}, {Verb: "create", Code: 401}},
		events)
}

func TestReadingAGrowingLogYieldsEachLaterEventOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const lineLength, lines = len(`{"verb":"0"}` + "\n"), 6
		var log strings.Builder
		for i := range lines {
			fmt.Fprintf(&log, `{"verb":"%d"}`+"\n", i)
		}
		size := rapid.IntRange(0, log.Len()).Draw(t, "size at the mark")
		var want, got []AuditEvent
		for i := range lines {
			if i*lineLength >= size {
				want = append(want, AuditEvent{Verb: fmt.Sprint(i)})
			}
		}
		for mark := AuditMark(size); size < log.Len(); {
			size = rapid.IntRange(size+1, log.Len()).Draw(t, "size")
			events, next, err := readAudit(strings.NewReader(log.String()[:size]), mark)
			require.NoError(t, err)
			got, mark = append(got, events...), next
		}
		require.Equal(t, want, got)
	})
}

func TestAuditEventsNeedsAuditing(t *testing.T) {
	_, _, err := (&Cluster{Name: "hub"}).AuditEvents(0)
	require.ErrorContains(t, err, "Options.Audit")
}
