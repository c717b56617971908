package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Delivery that cannot write its work leaves no trace on the cluster's works, which are all ready.
func TestOneVerdict(t *testing.T) {
	t.Parallel()
	m, o, d := joinedMember(t), newOrderRig(t, hub), startDashboard(t, hub.Kubeconfig)
	awaitNote := func(want string) {
		eventually(t, func(c *assert.CollectT) {
			result, err := hub.spokectl(t, "get", "clusters", m.name)
			require.NoError(c, err)
			if want == "" {
				assert.Empty(c, result.Stderr)
			} else {
				assert.Contains(c, result.Stderr, m.name+": "+want)
			}
		})
	}
	row := func(health string) string { return fmt.Sprintf(`"name":%q,"health":%q`, m.name, health) }

	o.run("apply $N --cluster $N --wait -f", o.file(orderMap("plain", "one")))
	awaitNote("")
	m.awaitWhy("", "")
	d.awaitLine(row("ready"))

	o.run("label cluster $N $N=yes")
	o.run("apply $N -l $N=yes -f", o.file(orderMap("delivered", "one")))
	cause := "delivery " + o.name + " has failed on it"
	awaitNote(cause)
	m.awaitWhy("", "targeting", cause)
	d.awaitLine(row("failing") + `,"note":"` + cause)

	o.run("label cluster $N $N-")
	awaitNote("")
	m.awaitWhy("", "")
	d.awaitLine(row("ready"))
}
