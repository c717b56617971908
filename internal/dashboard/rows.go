package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/diagnosis"
	"github.com/spokelet/spokelet/internal/diagnosis/workstate"
	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// health is the state of a cluster or a work on the page.
type health string

const (
	failing     health = "failing"
	offline     health = "offline"
	progressing health = "progressing"
	drifted     health = "drifted"
	unaccepted  health = "unaccepted"
	ready       health = "ready"
)

var worstFirst = []health{failing, offline, progressing, drifted, unaccepted, ready}

// Clusters choose these texts, and could make them as long as an object.
const (
	maxWord = 100
	maxText = 1100
)

// row is a cluster on the map. Times are in Unix seconds.
type row struct {
	Name   string `json:"name"`
	Health health `json:"health"`
	// Note says why it is not ready.
	Note     string    `json:"note,omitempty"`
	Groups   []string  `json:"groups,omitempty"`
	Labels   []string  `json:"labels,omitempty"`
	Version  string    `json:"version,omitempty"`
	Works    int       `json:"works,omitempty"`
	Ready    int       `json:"ready,omitempty"`
	Requests []request `json:"requests,omitempty"`
	// Expires and Drift, the time of the last, are here so that an open panel hears of a change.
	Expires int64 `json:"expires,omitempty"`
	Drift   int64 `json:"drift,omitempty"`
}

// Shown is a request as the page showed it to whoever answers it.
type Shown struct {
	Cluster string `json:"cluster"`
	CSR     string `json:"csr"`
	Key     string `json:"key"`
	Agent   string `json:"agent"`
}

// Show returns what tells a request from any other.
func Show(r auth.Request) Shown {
	return Shown{Cluster: r.Cluster, CSR: r.CSR.Name, Key: r.Key, Agent: r.Agent}
}

type request struct {
	Shown Shown  `json:"shown"`
	From  string `json:"from"`
	At    int64  `json:"at"`
	// Displaces says that another agent holds the name.
	Displaces bool `json:"displaces,omitempty"`
}

// row needs f.mu.
func (f *Fleet) row(name string) *row {
	cluster, identity := f.clusters[name][name], f.identities[name][name]
	rotation := diagnosis.RotationOf(cluster)
	r := &row{
		Name: name, Health: ready, Labels: pairs(cluster.Labels), Groups: slices.Sorted(maps.Keys(f.groups.Facts(cluster).Groups)),
		Version: workstate.Clip(cluster.Status.Version.Kubernetes, maxWord), Works: len(f.works[name]), Expires: unix(rotation.Expires),
	}
	// The page as a whole stands for the group that has every cluster.
	r.Groups = slices.DeleteFunc(r.Groups, func(g string) bool { return g == group.Global })
	for _, key := range slices.Sorted(maps.Keys(f.works[name])) {
		work := f.works[name][key]
		state, short := healthOf(workstate.OfConditions(&work.ObjectMeta, work.Status.Conditions), work.Status.Conditions)
		if state == ready || state == drifted {
			r.Ready++
		}
		if slices.Index(worstFirst, state) < slices.Index(worstFirst, r.Health) {
			r.Health, r.Note = state, work.Name+": "+short.Brief()
		}
	}
	for _, event := range f.drifts[name] {
		r.Drift = max(r.Drift, unix(event.CreationTimestamp.Time))
	}
	for _, key := range slices.Sorted(maps.Keys(f.csrs[name])) {
		if asked, err := auth.ParseRequest(f.csrs[name][key]); err == nil && diagnosis.Waits(asked, identity) {
			r.Requests = append(r.Requests, request{
				Shown: Show(asked), From: asked.CSR.Spec.Username, At: unix(asked.CSR.CreationTimestamp.Time),
				Displaces: diagnosis.Held(cluster, identity) && (identity == nil || identity.Spec.User != asked.User() || !slices.Contains(identity.Spec.Keys, asked.Key)),
			})
		}
	}

	switch conditions := cluster.Status.Conditions; {
	case cluster.DeletionTimestamp != nil || managedcluster.HasUnjoined(cluster):
		r.Health, r.Note = unaccepted, "it is leaving the hub"
	case !cluster.Spec.HubAcceptsClient && len(r.Requests) > 0:
		r.Health, r.Note = unaccepted, "its request waits for acceptance"
	case !cluster.Spec.HubAcceptsClient:
		r.Health, r.Note = unaccepted, "it is denied, or was never accepted"
	case group.Undecodable(cluster) != "":
		r.Health, r.Note = failing, "its ManagedCluster holds a value that cannot be decoded"
	case !meta.IsStatusConditionTrue(conditions, clusterv1.ManagedClusterConditionJoined):
		r.Health, r.Note = offline, "its agent has not joined"
	case v1alpha1.IsCloned(cluster):
		r.Health, r.Note = failing, v1alpha1.ClonedProblem
	case meta.IsStatusConditionFalse(conditions, clusterv1.ManagedClusterConditionAvailable):
		r.Health, r.Note = failing, "its API server is unhealthy"
	case !group.Ready(cluster):
		r.Health, r.Note = offline, "its heartbeat has stopped, so its status is stale"
	case rotation.Failing:
		r.Health, r.Note = failing, "its certificate cannot be renewed"
	}
	return r
}

// healthOf returns a shortfall unless the work is ready.
func healthOf(short *workstate.Shortfall, conditions []metav1.Condition) (health, *workstate.Shortfall) {
	switch drift := workstate.Drift(conditions); {
	case short != nil && short.Failed:
		return failing, short
	case short != nil:
		return progressing, short
	case drift != nil:
		return drifted, drift
	}
	return ready, nil
}

// overview is all of the page but its clusters.
type overview struct {
	Hub     string `json:"hub"`
	Loading bool   `json:"loading,omitempty"`
	// Failure is why the hub cannot be followed, and has been so from Since.
	Failure string `json:"failure,omitempty"`
	Since   int64  `json:"since,omitempty"`
	// Forbidden lists the resources that the user may not watch.
	Forbidden []string `json:"forbidden,omitempty"`
	// Groups has each group's name and selector.
	Groups [][2]string `json:"groups,omitempty"`
	Orders []order     `json:"orders,omitempty"`
}

// order is the progress of a Delivery or a GitRepo.
type order struct {
	// Name is what `spokectl why` takes.
	Name     string                 `json:"name"`
	Repo     bool                   `json:"repo,omitempty"`
	Commit   string                 `json:"commit,omitempty"`
	State    string                 `json:"state"`
	Message  string                 `json:"message,omitempty"`
	Clusters v1alpha1.ClusterCounts `json:"clusters"`
	Examples []v1alpha1.Example     `json:"examples,omitempty"`
}

// overview needs f.mu.
func (f *Fleet) overview() *overview {
	o := &overview{Hub: f.host}
	for _, resource := range slices.Sorted(maps.Keys(f.sources)) {
		switch s := f.sources[resource]; {
		case !s.tried:
			o.Loading = true
		case s.forbidden:
			o.Forbidden = append(o.Forbidden, resource)
		case s.failure != "" && (o.Failure == "" || s.since.Unix() < o.Since):
			o.Failure, o.Since = s.failure, s.since.Unix()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		o.Groups = append(o.Groups, [2]string{name, f.groups[name].Selector()})
	}
	for _, namespace := range slices.Sorted(maps.Keys(f.orders)) {
		for _, name := range slices.Sorted(maps.Keys(f.orders[namespace])) {
			o.Orders = append(o.Orders, progressOf(f.orders[namespace][name]))
		}
	}
	return o
}

func progressOf(of *diagnosis.Order) order {
	o := order{
		Name: of.Subject(), Repo: of.Owner().IsRepo(), Commit: of.Status.Commit, Clusters: of.Status.Clusters, Examples: of.Status.Examples,
		State: "Stale", Message: "the hub has not taken up its latest change",
	}
	if c := meta.FindStatusCondition(of.Status.Conditions, v1alpha1.ConditionReady); c != nil && of.Status.ObservedGeneration == of.Generation {
		o.State, o.Message = c.Reason, cmp.Or(c.Message, c.Reason)
	}
	return o
}

func pairs(labels map[string]string) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, key+"="+labels[key])
	}
	return all
}

func unix(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
