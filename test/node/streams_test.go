//go:build linux

package node

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// viaHub makes kubectl reach the delivered pod through the hub's gateway and the agent's tunnel.
var viaHub = []string{"--context", cluster, "-n", "web"}

func (n *node) logs(t *testing.T) {
	web := n.web(t).Name
	spokectl(t, "kubeconfig", cluster)
	_, err := try("", kubeBin+"/kubectl", append(viaHub, "logs", web)...)
	require.ErrorContains(t, err, `"hub:admin"`, "the hub's administrator has no rights here yet")
	kubectl(t, "-n", "web", "create", "rolebinding", "hub-admin", "--clusterrole=admin", "--user=hub:admin")

	time.Sleep(2 * time.Second) // the subject is the age of the lines, which must exceed --since
	for program, args := range map[string][]string{
		programs.Path("spokectl"): {"logs", cluster, web, "-n", "web"},
		kubeBin + "/kubectl":      append(viaHub, "logs", web),
	} {
		for flag, want := range map[string]string{
			"--container=web": `^one\ntwo\nthree\n$`, "--tail=1": `^three\n$`, "--limit-bytes=5": `^one\nt$`, "--previous": `^first life\n$`,
			"--timestamps": `^(\d{4}-\S+ \w+\n){3}$`, "--since=1h": `^one\n`, "--since=1s": `^$`, "--since-time=2020-01-01T00:00:00Z": `^one\n`,
		} {
			assert.Regexp(t, want, run(t, program, append(args, flag)...), "%s %s", program, flag)
		}
		_, err := try("", program, append(args, "--container=absent")...)
		assert.ErrorContains(t, err, "absent is not valid")
	}
}

func (n *node) streams(t *testing.T) {
	web, command := n.web(t).Name, kubeBin+"/kubectl"
	followers := []interface{ Log() string }{
		start(t, programs.Path("spokectl"), "logs", cluster, web, "-n", "web", "-f"),
		start(t, command, append(viaHub, "logs", "-f", web)...),
	}
	// kubectl speaks WebSocket by default, and older ones speak SPDY.
	for protocol, websockets := range map[string]string{"websocket": "true", "spdy": "false"} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
			t.Setenv("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets)

			out, err := try("typed", command, append(viaHub, "exec", "-i", web, "--", "sh", "-c", "cat; exit 7")...)
			var exit *exec.ExitError
			require.ErrorAs(t, err, &exit)
			assert.Equal(t, 7, exit.ExitCode())
			assert.Equal(t, "typed", out)

			sent, back, data := filepath.Join(t.TempDir(), "sent"), filepath.Join(t.TempDir(), "back"), make([]byte, 4<<20)
			_, _ = rand.Read(data)
			require.NoError(t, os.WriteFile(sent, data, 0o600))
			kubectl(t, append(viaHub, "cp", sent, web+":/data/"+protocol)...)
			kubectl(t, append(viaHub, "cp", web+":/data/"+protocol, back)...)
			copied, err := os.ReadFile(back)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, copied), "the copy differs")

			start(t, command, append(viaHub, "port-forward", web, "8000")...)
			eventually(t, func(c *assert.CollectT) { assert.Equal(c, "served\n", get(c, "http://127.0.0.1:8000/")) })
			assert.True(t, bytes.Equal(data, []byte(get(t, "http://127.0.0.1:8000/"+protocol))), "the download differs")

			attach := start(t, "sh", "-c",
				"while echo "+protocol+"; do sleep 0.2; done | "+command+" "+strings.Join(viaHub, " ")+" attach -i "+web)
			for _, reader := range append(followers, attach) {
				eventually(t, func(c *assert.CollectT) { assert.Contains(c, reader.Log(), "heard "+protocol) })
			}
		})
	}
}
