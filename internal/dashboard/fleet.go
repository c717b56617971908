// Package dashboard serves a live page of a hub's fleet on loopback. A Fleet
// mirrors the hub, and a Server streams its changes to the page.
package dashboard

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"github.com/spokelet/spokelet/internal/delivery/group"
	"github.com/spokelet/spokelet/internal/delivery/worksummary"
	"github.com/spokelet/spokelet/internal/diagnosis"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Fleet is what the page shows of a hub. Its watches feed it.
type Fleet struct {
	host string

	mu         sync.Mutex
	clusters   shelf[*clusterv1.ManagedCluster]
	identities shelf[*v1alpha1.ClusterIdentity]
	csrs       shelf[*certificatesv1.CertificateSigningRequest]
	works      shelf[*worksummary.Work]
	drifts     shelf[*corev1.Event]
	orders     shelf[*diagnosis.Order] // by namespace
	groups     group.All
	sources    map[string]source // by resource

	// rows are replaced and never changed, so that a stream can compare pointers.
	rows map[string]*row
	// touched names the clusters whose rows are out of date.
	touched sets.Set[string]
	changed chan struct{} // closed and replaced at each change
}

// NewFleet returns an empty fleet, of the hub at host.
func NewFleet(host string) *Fleet {
	return &Fleet{
		host: host, groups: group.All{}, sources: map[string]source{},
		rows: map[string]*row{}, touched: sets.New[string](), changed: make(chan struct{}),
	}
}

// shelf holds objects by the cluster that they concern, and then by name.
type shelf[T kube.Object] map[string]map[string]T

func (s *shelf[T]) apply(change kube.Change[T], keyOf func(T) string) (keys []string) {
	if *s == nil {
		*s = shelf[T]{}
	}
	var none T
	for _, obj := range []T{change.Old, change.New} {
		if obj == none {
			continue
		}
		key := keyOf(obj)
		if delete((*s)[key], obj.GetName()); len((*s)[key]) == 0 {
			delete(*s, key)
		}
		keys = append(keys, key)
	}
	if key := keyOf(change.New); !change.Deleted {
		if (*s)[key] == nil {
			(*s)[key] = map[string]T{}
		}
		(*s)[key][change.New.GetName()] = change.New
	}
	return keys
}

// observer returns the function that keeps one shelf.
func observer[T kube.Object](f *Fleet, s *shelf[T], clusterOf func(T) string) func(kube.Change[T]) {
	return func(change kube.Change[T]) {
		f.update(func() { f.touched.Insert(s.apply(change, clusterOf)...) })
	}
}

func byName[T kube.Object](obj T) string      { return obj.GetName() }
func byNamespace[T kube.Object](obj T) string { return obj.GetNamespace() }
func byLabel(csr *certificatesv1.CertificateSigningRequest) string {
	return csr.Labels[clusterv1.ClusterNameLabelKey]
}

func (f *Fleet) observeGroup(change kube.Change[*clusterv1beta2.ManagedClusterSet]) {
	if old := change.Old; old != nil && !change.Deleted && reflect.DeepEqual(old.Spec, change.New.Spec) {
		return
	}
	f.update(func() {
		if delete(f.groups, change.New.Name); !change.Deleted {
			f.groups[change.New.Name] = group.New(change.New)
		}
		f.touched.Insert(slices.Collect(maps.Keys(f.clusters))...)
	})
}

func (f *Fleet) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

// view is what one page has been sent.
type view struct {
	rows     map[string]*row
	overview *overview
}

// update is one line of the stream. An empty one shows that the server is there.
type update struct {
	Overview *overview `json:"overview,omitempty"`
	Rows     []*row    `json:"rows,omitempty"`
	Gone     []string  `json:"gone,omitempty"`
}

// catchUp returns what a view lacks, and a channel that is closed at the next change.
func (f *Fleet) catchUp(v *view) (u update, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.overview()
	if !reflect.DeepEqual(now, v.overview) {
		u.Overview, v.overview = now, now
	}
	if now.Loading {
		return u, f.changed // a cluster whose works are not read yet would look healthy
	}
	for name := range f.touched {
		if f.clusters[name] == nil {
			delete(f.rows, name)
		} else if next := f.row(name); !reflect.DeepEqual(next, f.rows[name]) {
			f.rows[name] = next
		}
	}
	clear(f.touched)
	for name, r := range f.rows {
		if v.rows[name] != r {
			v.rows[name], u.Rows = r, append(u.Rows, r)
		}
	}
	for name := range v.rows {
		if f.rows[name] == nil {
			delete(v.rows, name)
			u.Gone = append(u.Gone, name)
		}
	}
	return u, f.changed
}
