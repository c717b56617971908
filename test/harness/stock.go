package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// The CRDs that stock programs watch, as patterns within OCM's API module.
var (
	stockHubCRDs = []string{
		"cluster/v1/*.crd.yaml", "cluster/v1beta2/*.crd.yaml",
		"work/v1/*_manifestworks.crd.yaml", "addon/v1beta1/*_managedclusteraddons.crd.yaml",
	}
	stockAgentCRDs = []string{"work/v1/*_appliedmanifestworks.crd.yaml", "cluster/v1alpha1/*_clusterclaims.crd.yaml"}
)

// InstallStockHub gives a control plane the CRDs of a stock hub, and a
// ServiceAccount for join tokens. There are no webhooks.
func InstallStockHub(ctx context.Context, hub *sandbox.Cluster) error {
	if err := installCRDs(ctx, hub, stockHubCRDs); err != nil {
		return err
	}
	const role = "open-cluster-management:bootstrap"
	return kubectl(
		ctx,
		hub,
		[]string{"create", "namespace", ocm.HubNamespace},
		[]string{"create", "serviceaccount", ocm.BootstrapServiceAccount, "--namespace", ocm.HubNamespace},
		[]string{
			"create", "clusterrole", role, "--verb=create,get,list,watch",
			"--resource=certificatesigningrequests,managedclusters",
		},
		[]string{
			"create", "clusterrolebinding", role, "--clusterrole", role, "--serviceaccount",
			ocm.HubNamespace + ":" + ocm.BootstrapServiceAccount,
		},
	)
}

// InstallStockAgent gives a control plane the CRDs and the namespace of a stock agent.
func InstallStockAgent(ctx context.Context, cluster *sandbox.Cluster) error {
	if err := installCRDs(ctx, cluster, stockAgentCRDs); err != nil {
		return err
	}
	return kubectl(ctx, cluster, []string{"create", "namespace", ocm.AgentNamespace})
}

// InstallKlusterletCRD gives a control plane what the stock operator needs.
func InstallKlusterletCRD(ctx context.Context, cluster *sandbox.Cluster) error {
	return installCRDs(ctx, cluster, []string{"operator/v1/*_klusterlets.crd.yaml"})
}

// StartStockHub runs the stock registration controller after InstallStockHub.
// Its log and files go into dir.
func (p Programs) StartStockHub(dir string, hub *sandbox.Cluster, more ...string) (*sandbox.Process, error) {
	return p.startStock(dir, "registration",
		append([]string{"controller", "--kubeconfig", hub.Kubeconfig, "--namespace", ocm.HubNamespace}, more...))
}

// StockAgent says how to run the stock agent: registration and work in one process.
type StockAgent struct {
	// Dir takes its log, and its copy of the hub Secret.
	Dir string
	// Kubeconfig reaches the managed cluster, and Bootstrap the hub.
	Kubeconfig, Bootstrap string
	ClusterName           string
	// Args are further flags.
	Args []string
}

// StartStockAgent runs the stock agent after InstallStockAgent. Its namespace
// is fixed, so a control plane takes only one.
func (p Programs) StartStockAgent(agent StockAgent) (*sandbox.Process, error) {
	credential := filepath.Join(agent.Dir, ocm.HubSecret)
	return p.startStock(agent.Dir, "registration-operator", append([]string{
		"agent", "--kubeconfig", agent.Kubeconfig, "--namespace", ocm.AgentNamespace,
		"--spoke-cluster-name", agent.ClusterName, "--agent-id", "stock", "--bootstrap-kubeconfig", agent.Bootstrap,
		"--hub-kubeconfig-dir", credential, "--workload-source-config", filepath.Join(credential, ocm.KeyKubeconfig),
	}, agent.Args...))
}

func (p Programs) startStock(dir, program string, args []string) (*sandbox.Process, error) {
	port, err := sandbox.FreePort()
	if err != nil {
		return nil, err
	}
	// By default it listens on every interface, and leaves its serving key in /tmp.
	args = append(args, "--listen", "127.0.0.1:"+strconv.Itoa(port), "--disable-leader-election")
	return sandbox.StartProcess(filepath.Join(dir, program+".log"), []string{"TMPDIR=" + dir}, p.Path(program), args...)
}

func installCRDs(ctx context.Context, cluster *sandbox.Cluster, patterns []string) error {
	module, err := Run(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api")
	if err != nil {
		return err
	}
	var files []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(strings.TrimSpace(module.Stdout), pattern))
		if len(matches) == 0 {
			return fmt.Errorf("OCM's API module has no %s", pattern)
		}
		for _, file := range matches {
			files = append(files, "--filename", file)
		}
	}
	return kubectl(ctx, cluster,
		append([]string{"apply", "--server-side", "--validate=false"}, files...),
		append([]string{"wait", "--for=condition=Established"}, files...))
}

// kubectl runs commands in turn, as the administrator.
func kubectl(ctx context.Context, cluster *sandbox.Cluster, commands ...[]string) error {
	binaries, err := sandbox.Binaries(ctx, "", os.Stderr)
	if err != nil {
		return err
	}
	for _, args := range commands {
		args = append(args, "--kubeconfig", cluster.Kubeconfig, "--cache-dir", filepath.Join(cluster.Dir, "kubectl-cache"))
		if _, err := Run(ctx, "", filepath.Join(binaries, "kubectl"), args...); err != nil {
			return err
		}
	}
	return nil
}
