package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/spokelet/spokelet/internal/dashboard"
	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/test/browser"
	"github.com/spokelet/spokelet/test/harness"
)

// runningDashboard is `spokectl dashboard`, called as its page does.
type runningDashboard struct {
	caller
	t       *testing.T
	url     string
	process *sandbox.Process
}

func startDashboard(t *testing.T, kubeconfig string) runningDashboard {
	t.Helper()
	process, err := sandbox.StartProcess(filepath.Join(t.TempDir(), "dashboard.log"), nil, programs.Path("spokectl"),
		"dashboard", "--kubeconfig", kubeconfig)
	require.NoError(t, err)
	stopAtEnd(t, process)
	var printed []string
	eventually(t, func(c *assert.CollectT) {
		printed = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/#(\w{26})\n`).FindStringSubmatch(process.Log())
		require.NotNil(c, printed)
	})
	api := caller{base: printed[1], transport: http.DefaultTransport}.with("Authorization", "Bearer "+printed[2])
	return runningDashboard{caller: api, t: t, url: strings.TrimSpace(printed[0]), process: process}
}

// awaitLine reads the stream until a line has text, and requires that the hub stays in reach.
func (d runningDashboard) awaitLine(text string) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	resp, err := d.send(ctx, http.MethodGet, "/api/fleet", "")
	require.NoError(d.t, err)
	defer resp.Body.Close()
	for lines, line := bufio.NewReader(resp.Body), ""; !strings.Contains(line, text); {
		line, err = lines.ReadString('\n')
		require.NoError(d.t, err, "no line has %s", text)
		require.NotContains(d.t, line, `"failure":`)
	}
}

func (d runningDashboard) answer(code int, verb string, shown dashboard.Shown) string {
	d.t.Helper()
	body, err := json.Marshal(shown)
	require.NoError(d.t, err)
	return d.expect(d.t, code, http.MethodPost, "/api/"+verb, string(body))
}

func (m *member) shownRequest() dashboard.Shown {
	m.t.Helper()
	csr, err := kube.CSRs.On(m.hub.client).Get(m.t.Context(), m.awaitRequest())
	require.NoError(m.t, err)
	request, err := auth.ParseRequest(csr)
	require.NoError(m.t, err)
	return dashboard.Show(request)
}

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	page, o, link := browser.Start(t), newOrderRig(t, hub), startRelay(t, hub)
	m := newMember(t, o.name).ask("agent")
	page.Open(startDashboard(t, hub.kubeconfigVia(t, link.URL, o.name, "system:masters")).url)
	page.Await("#live", "Live")
	page.Type("#filter", m.name)
	page.Await("#requests", m.shownRequest().Key)
	page.Click(".accept")
	page.Click(".go")
	page.Await(".result", m.name+": accepted")
	page.Click(".cancel")
	page.AwaitCount("#requests", 0)
	page.Click(fmt.Sprintf(`[aria-label="%s: Ready"]`, m.name))

	t.Log("works, drift and facts, with the panel open")
	o.run("label cluster $N $N=yes")
	o.run("apply $N -l $N=yes --wait -f", o.file(orderMap("a", "one")))
	page.Await(".work", "delivery "+o.name, "Ready")
	const manager = "<img src=x onerror=alert(1)>"
	spoke.kubectl(t, "", "patch", "configmap", o.name+"-a", "--field-manager", manager, "-p", `{"data": {"value": "two"}}`)
	page.Await(".drift", manager)
	page.AwaitCount("#panel img", 0)
	page.Await("#panel dl", m.certificate(t).Leaf.NotAfter.UTC().Format(time.DateOnly),
		m.cluster(t).Status.Version.Kubernetes, "Distribution")
	page.Await(".checks", "is ready")
	page.Photograph("real")
	page.Click("#panel-close")
	page.Await("#rollouts", o.name, "1 of 1 ready")

	t.Log("the hub goes, and comes back")
	link.Set(harness.Cut)
	page.Await("#trouble", "Stale", "The hub is out of reach")
	hub.mustSpokectl(t, "deny", "--clusters", m.name)
	link.Set(harness.Up)
	page.Await("#live", "Live")
	page.Click(fmt.Sprintf(`[aria-label="%s: Not accepted"]`, m.name))
	page.Await("#panel", "it is denied", "is stale", "spokectl accept --clusters "+m.name)
}

func TestDashboardAnswers(t *testing.T) {
	t.Parallel()
	d, holder := startDashboard(t, hub.Kubeconfig), newMember(t, nameOf(t)).ask("agent")
	shown := holder.shownRequest()
	other := shown
	other.Key = strings.Repeat("0", len(shown.Key))
	for _, verb := range []string{"accept", "deny"} {
		assert.Contains(t, d.answer(http.StatusConflict, verb, other), "nothing was done")
	}

	t.Log("a user who may only look")
	user := holder.name + "-viewer"
	viewer := hub.kubeconfigVia(t, hub.URL, user)
	_, err := harness.Run(t.Context(), "", programs.Path("spokectl"), "dashboard", "--kubeconfig", viewer)
	require.ErrorContains(t, err, "cannot list resource")
	require.ErrorContains(t, err, "rights to list and watch managedclusters")
	hub.kubectl(t, "", "create", "clusterrole", user, "--verb=get,list,watch",
		"--resource=managedclusters,certificatesigningrequests")
	hub.kubectl(t, "", "create", "clusterrolebinding", user, "--clusterrole="+user, "--user="+user)
	looking := startDashboard(t, viewer)
	looking.awaitLine(
		`"forbidden":["clusteridentities","deliveries","events","gitrepos","managedclustersets","manifestworks"]`)
	looking.awaitLine(shown.Key)
	assert.Contains(t, looking.get(t, http.StatusOK, "/api/cluster?name="+holder.name), `"unread":["works","drifts"]`)
	assert.Contains(t, looking.answer(http.StatusConflict, "accept", shown), "forbidden")
	assert.Equal(t, shown, holder.shownRequest())

	t.Log("a holder is neither replaced nor cut off")
	d.answer(http.StatusOK, "accept", shown)
	holder.await(availability, isAvailable)
	assert.Contains(t, d.answer(http.StatusConflict, "deny", shown), "nothing was done")
	rival := newMember(t, holder.name).ask("registration").shownRequest()
	d.awaitLine(rival.Key)
	assert.Contains(t, d.answer(http.StatusConflict, "accept", rival), "the name belongs to "+holder.certificate(t).user)
	assert.Contains(t, d.answer(http.StatusOK, "deny", rival), "CSR "+rival.CSR+" denied")
	csr, err := kube.CSRs.On(hub.client).Get(t.Context(), rival.CSR)
	require.NoError(t, err)
	assert.Equal(t, certificatesv1.CertificateDenied, auth.Verdict(csr).Type)
	holder.deliver("still")

	_, port, _ := strings.Cut(strings.TrimPrefix(d.base, "http://"), ":")
	hub.mustFail(t, []string{"dashboard", "--port", port}, "give another --port")
	require.NoError(t, d.process.Terminate(patience))
}
