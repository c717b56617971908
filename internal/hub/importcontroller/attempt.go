package importcontroller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokelet/spokelet/internal/membership/clusterimport"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	// The hub may not watch Secrets, so a corrected one is found within longestPause.
	firstPause   = time.Second
	longestPause = time.Minute
	maxMessage   = 1000
)

var limits = task.Limits{Time: 2 * time.Minute, MemoryMiB: task.ImportMiB}

// waiting is a cause that is nobody's mistake.
type waiting string

func (w waiting) Error() string { return string(w) }

// attempt is one try at an import. It runs apart from the loop's workers, so
// that clusters which do not answer hold up no others.
type attempt struct {
	of     *v1alpha1.ClusterImport
	cancel context.CancelFunc
	// pause follows this attempt if it fails.
	pause time.Duration

	mu     sync.Mutex
	latest report
}

// report is how far an attempt has come. With no state it has nothing to say yet.
type report struct {
	state       v1alpha1.ImportState
	message     string
	credential  string
	installedAt *metav1.Time
	ended       bool
	retryAt     time.Time
}

func (r report) applyTo(status v1alpha1.ClusterImportStatus) v1alpha1.ClusterImportStatus {
	// Once a credential is stored, the status is the record of the wait for it.
	if r.state == "" || r.credential != "" && r.credential == status.Credential {
		return status
	}
	status.State, status.Message, status.InstalledAt = r.state, r.message, r.installedAt
	status.Credential = cmp.Or(r.credential, status.Credential)
	return status
}

func (a *attempt) report() report {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.latest
}

func (a *attempt) serves(imp *v1alpha1.ClusterImport) bool {
	return imp != nil && imp.UID == a.of.UID && imp.Generation == a.of.Generation
}

func (m *importer) start(ctx context.Context, key string, imp *v1alpha1.ClusterImport, last *attempt) {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{of: imp, cancel: cancel, pause: firstPause}
	if last != nil {
		a.pause = min(2*last.pause, longestPause)
	}
	m.setAttempt(key, a)
	tell := func(r report) {
		a.mu.Lock()
		a.latest = r
		a.mu.Unlock()
		m.loop.Add(key)
	}
	go func() {
		defer cancel()
		r, err := m.try(ctx, imp, tell)
		if err != nil {
			r = failure(err)
		}
		r.ended, r.retryAt = true, time.Now().Add(wait.Jitter(a.pause, 0.25))
		tell(r)
	}()
}

func failure(err error) report {
	if _, ok := errors.AsType[waiting](err); ok {
		return report{state: v1alpha1.ImportWaiting, message: err.Error()}
	}
	if _, ok := errors.AsType[clusterimport.AddressError](err); ok {
		err = fmt.Errorf("%w; import.hubAPIServer and import.caData in the hub's values say how clusters reach it", err)
	}
	return report{state: v1alpha1.ImportFailed, message: fmt.Sprintf("%.*s", maxMessage, err.Error())}
}

func (m *importer) try(ctx context.Context, imp *v1alpha1.ClusterImport, tell func(report)) (report, error) {
	kubeconfig, err := m.kubeconfig(ctx, imp)
	if err != nil {
		return report{}, err
	}
	cluster, err := clusterimport.Connect(kubeconfig)
	if err != nil {
		return report{}, err
	}
	defer cluster.Reconnect()
	agent, err := agentFor(ctx, m.hub.Client, imp)
	if err != nil {
		return report{}, err
	}
	uid, err := clusterimport.Probe(ctx, cluster)
	if err != nil {
		return report{}, err
	}
	release, err := m.claim("name "+agent.ClusterName, "uid "+uid)
	if err != nil {
		return report{}, err
	}
	defer release()
	i := clusterimport.Import{Hub: m.hub.Client, Cluster: cluster, Agent: agent, Labels: imp.Spec.Labels, TokenID: clusterimport.TokenID(keyOf(imp))}
	switch member, err := i.Check(ctx); {
	case err != nil:
		return report{}, err
	case member && !clusterimport.Joined(m.clusters.Get("", agent.ClusterName)):
		return report{}, waiting("The cluster's agent holds the name, but is not accepted or has yet to join.")
	case member:
		return report{state: v1alpha1.ImportImported, message: "The cluster is a member already, so nothing more was changed."}, nil
	}

	select {
	case m.slots <- struct{}{}:
		defer func() { <-m.slots }()
	case <-ctx.Done():
		return report{}, ctx.Err()
	}
	tell(report{state: v1alpha1.ImportInstalling, message: "The hub is installing the agent."})
	invitation, err := i.Run(ctx, func(ctx context.Context, agent clusterimport.Agent) error {
		_, err := clusterimport.Task.Run(ctx, clusterimport.Order{Kubeconfig: kubeconfig, Agent: agent}, limits)
		return err
	})
	if err != nil {
		return report{}, err
	}
	return report{state: v1alpha1.ImportJoining, credential: invitation.Credential, installedAt: new(metav1.Now().Rfc3339Copy())}, nil
}

func (m *importer) kubeconfig(ctx context.Context, imp *v1alpha1.ClusterImport) ([]byte, error) {
	name := imp.Spec.KubeconfigSecret
	secret, err := kube.Secrets.On(m.hub.Client).In(imp.Namespace).Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, waiting("There is no Secret " + name + " yet.")
	} else if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", name, err)
	}
	for _, key := range []string{"value", "kubeconfig"} {
		if data := secret.Data[key]; len(data) > 0 {
			return data, nil
		}
	}
	return nil, fmt.Errorf("the Secret %s has no kubeconfig: put it under the key value or kubeconfig", name)
}

// claim keeps two attempts from passing their checks for one name, or one cluster, together.
func (m *importer) claim(name, uid string) (release func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.claims[name] || m.claims[uid] {
		return nil, waiting("Another import of this name, or of this cluster, is under way.")
	}
	m.claims[name], m.claims[uid] = true, true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.claims, name)
		delete(m.claims, uid)
	}, nil
}
