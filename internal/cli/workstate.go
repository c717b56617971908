package cli

import (
	"cmp"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/platform/await"
)

// unreported is the table cell of a condition that nobody has set.
const unreported = "-"

// workStatus is the table cell of a condition, which counts only if it describes the work's current generation.
func workStatus(work *workv1.ManifestWork, kind string) string {
	return cmp.Or(string(workstate.Status(work.Status.Conditions, kind, work.Generation)), unreported)
}

// pendingWork describes a work that a command still waits for: briefly while it waits, and in full if it times out.
func pendingWork(short *workstate.Shortfall, cluster string) await.NotYet {
	if len(short.Causes) == 0 {
		return await.NotYet{Step: short.Step, Advice: "check that the agent runs, " +
			"and that `spokectl get clusters " + cluster + "` shows it accepted and available"}
	}
	lines := []string{short.Step + ":"}
	for _, cause := range short.Causes {
		lines = append(lines, printable(cause))
	}
	return await.NotYet{Step: printable(short.Brief()), Detail: strings.Join(lines, "\n  ")}
}

func objectName(kind, namespace, name string) string {
	return printable(workstate.ObjectName(kind, namespace, name))
}
