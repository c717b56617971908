package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/delivery/plan"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// Order is what a Delivery and a GitRepo have in common.
type Order struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Targets []v1alpha1.Target `json:"targets"`
		Paused  bool              `json:"paused"`
	} `json:"spec"`
	Status v1alpha1.GitRepoStatus `json:"status"`
}

// Both kinds, read as Orders.
var (
	Deliveries = kube.As[*Order](kube.Deliveries)
	Repos      = kube.As[*Order](kube.GitRepos)
)

// Owner is how the order's works name it.
func (o *Order) Owner() plan.Owner { return plan.Owner{Namespace: o.Namespace, Name: o.Name} }

// Subject is the WORK that asks about the order.
func (o *Order) Subject() string {
	if o.Owner().IsRepo() && o.Namespace != ocm.HubNamespace {
		return o.Name + "." + o.Namespace
	}
	return o.Name
}

// command words a subcommand of `spokectl repo`.
func (o *Order) command(verb string) string {
	command := "spokectl repo " + verb + " " + o.Name
	if o.Namespace != ocm.HubNamespace {
		command += " -n " + o.Namespace
	}
	return command
}

// subject is what a question's WORK stands for.
type subject struct {
	// order is nil for works that have none, or whose order cannot be read.
	order *Order
	// bundle is set if only one of a repository's bundles is meant.
	bundle string
	works  []*workv1.ManifestWork
}

// subject prefers what the cluster has to what merely exists under the name.
func (s *Snapshot) subject() subject {
	if s.Work == "" {
		return subject{works: s.Works.Value}
	}
	name, namespace, _ := strings.Cut(s.Work, ".")
	// The repositories of the hub's own namespace need no .NAMESPACE, so they come first.
	var repos []*Order
	for _, repo := range s.Repos.Value {
		if repo.Namespace == cmp.Or(namespace, ocm.HubNamespace) {
			repos = slices.Insert(repos, 0, repo)
		} else if namespace == "" {
			repos = append(repos, repo)
		}
	}
	delivery := s.Delivery.Value
	named := slices.IndexFunc(repos, func(repo *Order) bool { return repo.Name == name })

	for _, work := range s.Works.Value {
		bundle := work.Labels[v1alpha1.LabelBundle]
		if work.Name != s.Work && bundle != s.Work {
			continue
		}
		owner := plan.OwnerOf(work.Labels)
		orders := append([]*Order{delivery}, s.Repos.Value...)
		switch i := slices.IndexFunc(orders, func(o *Order) bool { return o != nil && o.Owner() == owner }); {
		case i >= 0 && (i == 0 || named >= 0 && orders[i] == repos[named]):
			return s.of(orders[i], "")
		case i >= 0:
			return s.of(orders[i], bundle)
		case owner == plan.Owner{} && delivery != nil && namespace == "":
			return s.of(delivery, "") // someone else's work is in its way, which its status tells
		}
		return subject{works: s.worksWith(func(other *workv1.ManifestWork) bool {
			return other == work || bundle != "" && other.Labels[v1alpha1.LabelBundle] == bundle && plan.OwnerOf(other.Labels) == owner
		})}
	}
	switch {
	case delivery != nil && namespace == "":
		return s.of(delivery, "")
	case named >= 0:
		return s.of(repos[named], "")
	}
	if repo := home(repos, name); repo != nil {
		return s.of(repo, name)
	}
	// An order that cannot be read still shows in its works' labels.
	return subject{works: s.worksWith(func(work *workv1.ManifestWork) bool { return plan.OwnerOf(work.Labels).Name == s.Work })}
}

// home finds the repository of a bundle that the cluster lacks. Unless a
// fleet.yaml names it, a bundle's name starts with its repository's.
func home(repos []*Order, bundle string) (best *Order) {
	for _, repo := range repos {
		if slices.ContainsFunc(repo.Status.Examples, func(e v1alpha1.Example) bool { return e.Bundle == bundle }) {
			return repo
		}
		if strings.HasPrefix(bundle, repo.Name+"-") && (best == nil || len(repo.Name) > len(best.Name)) {
			best = repo
		}
	}
	return best
}

func (s *Snapshot) of(order *Order, bundle string) subject {
	return subject{order: order, bundle: bundle, works: s.worksWith(func(work *workv1.ManifestWork) bool {
		return plan.OwnerOf(work.Labels) == order.Owner() && (bundle == "" || work.Labels[v1alpha1.LabelBundle] == bundle)
	})}
}

func (s *Snapshot) worksWith(keep func(*workv1.ManifestWork) bool) []*workv1.ManifestWork {
	return slices.DeleteFunc(slices.Clone(s.Works.Value), func(work *workv1.ManifestWork) bool { return !keep(work) })
}
