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
	// A failed attempt is retried with backoff. The hub has no right to watch
	// Secrets, so maxBackoff is also how long it may take to notice a corrected one.
	firstBackoff = time.Second
	maxBackoff   = time.Minute
	maxMessage   = 1000
)

var limits = task.Limits{Time: 2 * time.Minute, MemoryMiB: task.ImportMiB}

// waiting is an error that puts the import in the state Waiting instead of Failed, because it should pass by itself.
type waiting string

func (w waiting) Error() string { return string(w) }

// attempt is one try at an import. It runs in a goroutine of its own, so
// that an unresponsive cluster does not block one of the loop's workers.
type attempt struct {
	imp    *v1alpha1.ClusterImport
	cancel context.CancelFunc
	// backoff is the delay before the next attempt, if this one fails.
	backoff time.Duration

	mu     sync.Mutex
	latest report
}

// report is the progress of an attempt. Its state is empty until there is something to put in the status.
type report struct {
	state       v1alpha1.ImportState
	message     string
	credential  string
	installedAt *metav1.Time
	ended       bool
	retryAt     time.Time
}

func (r report) applyTo(status v1alpha1.ClusterImportStatus) v1alpha1.ClusterImportStatus {
	// Once the status names this attempt's join token, it tracks the wait for the agent, and is newer than the report.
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

// isFor reports whether the attempt was started for this ClusterImport and its current spec.
func (a *attempt) isFor(imp *v1alpha1.ClusterImport) bool {
	return imp != nil && imp.UID == a.imp.UID && imp.Generation == a.imp.Generation
}

func (m *importer) start(ctx context.Context, key string, imp *v1alpha1.ClusterImport, last *attempt) {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{imp: imp, cancel: cancel, backoff: firstBackoff}
	if last != nil {
		a.backoff = min(2*last.backoff, maxBackoff)
	}
	m.setAttempt(key, a)
	publish := func(r report) {
		a.mu.Lock()
		a.latest = r
		a.mu.Unlock()
		m.loop.Add(key)
	}
	go func() {
		defer cancel()
		r, err := m.try(ctx, imp, publish)
		if err != nil {
			r = failure(err)
		}
		r.ended, r.retryAt = true, time.Now().Add(wait.Jitter(a.backoff, 0.25))
		publish(r)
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

func (m *importer) try(ctx context.Context, imp *v1alpha1.ClusterImport, publish func(report)) (report, error) {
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
	unlock, err := m.lock("name "+agent.ClusterName, "uid "+uid)
	if err != nil {
		return report{}, err
	}
	defer unlock()
	i := clusterimport.Import{
		Hub: m.hub.Client, Cluster: cluster, Agent: agent,
		Labels: imp.Spec.Labels, TokenID: clusterimport.TokenID(keyOf(imp)),
	}
	switch member, err := i.Check(ctx); {
	case err != nil:
		return report{}, err
	case member && !clusterimport.Joined(m.clusters.Get("", agent.ClusterName)):
		return report{}, waiting("The cluster's agent holds the name, but is not accepted or has yet to join.")
	case member:
		const message = "The cluster is a member already, so nothing more was changed."
		return report{state: v1alpha1.ImportImported, message: message}, nil
	}

	select {
	case m.slots <- struct{}{}:
		defer func() { <-m.slots }()
	case <-ctx.Done():
		return report{}, ctx.Err()
	}
	publish(report{state: v1alpha1.ImportInstalling, message: "The hub is installing the agent."})
	token, err := i.Run(ctx, func(ctx context.Context, agent clusterimport.Agent) error {
		_, err := clusterimport.Task.Run(ctx, clusterimport.TaskInput{Kubeconfig: kubeconfig, Agent: agent}, limits)
		return err
	})
	if err != nil {
		return report{}, err
	}
	now := metav1.Now().Rfc3339Copy()
	return report{state: v1alpha1.ImportJoining, credential: token.Credential, installedAt: &now}, nil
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

// lock lets only one attempt at a time work on a cluster name, or on a cluster.
// Otherwise two attempts could both pass their checks before either has installed an agent.
func (m *importer) lock(name, uid string) (unlock func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locked[name] || m.locked[uid] {
		return nil, waiting("Another import of this name, or of this cluster, is under way.")
	}
	m.locked[name], m.locked[uid] = true, true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.locked, name)
		delete(m.locked, uid)
	}, nil
}
