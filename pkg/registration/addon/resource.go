package addon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

const (
	group    = "addon.open-cluster-management.io"
	v1beta1  = "v1beta1"
	v1alpha1 = "v1alpha1"

	defaultNamespace = "open-cluster-management-agent-addon"
	// annotationNamespace carries v1alpha1's spec.installNamespace in v1beta1.
	annotationNamespace = group + "/v1alpha1-install-namespace"

	typeKubeClient   = "kubeClient"
	typeCustomSigner = "customSigner"
	driverCSR        = "csr"
	driverToken      = "token"

	// maxRegistrations bounds the watches that one add-on can cost.
	maxRegistrations = 16
)

// addOn is what the agent reads of a ManagedClusterAddOn, in either version.
type addOn struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		InstallNamespace string `json:"installNamespace"` // v1alpha1
	} `json:"spec"`
	Status struct {
		Conditions    []metav1.Condition `json:"conditions"`
		Namespace     string             `json:"namespace"`
		Registrations []entry            `json:"registrations"`
		HealthCheck   struct {
			Mode string `json:"mode"`
		} `json:"healthCheck"`
		KubeClientDriver string `json:"kubeClientDriver"` // v1alpha1
	} `json:"status"`
}

// entry is one registration. Only v1beta1 has a Type, and what follows it.
type entry struct {
	SignerName string  `json:"signerName"`
	Subject    subject `json:"subject"`

	Type         string     `json:"type"`
	KubeClient   kubeClient `json:"kubeClient"`
	CustomSigner struct {
		SignerName string  `json:"signerName"`
		Subject    subject `json:"subject"`
	} `json:"customSigner"`
}

type kubeClient struct {
	Driver  string  `json:"driver"`
	Subject subject `json:"subject"`
}

type subject struct {
	User     string   `json:"user,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Units    []string `json:"organizationUnits,omitempty"`
	OldUnits []string `json:"organizationUnit,omitempty"` // v1alpha1
}

// place is where a Secret is.
type place struct{ namespace, name string }

func (p place) String() string { return p.namespace + "/" + p.name }

// wish is the credential that one registration asks for, with the defaults filled in.
type wish struct {
	addOn string
	// driver is empty for a custom signer, whose Secret has no kubeconfig.
	driver string
	signer string
	subject
}

// installNamespace is where the add-on has its Secrets and its Lease.
func (a *addOn) installNamespace() (string, error) {
	namespace := cmp.Or(a.Status.Namespace, a.Spec.InstallNamespace, a.Annotations[annotationNamespace], defaultNamespace)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", fmt.Errorf("the install namespace %.80q is no namespace's name: correct it on the hub", namespace)
	}
	return namespace, nil
}

// wishes returns what the add-on asks for. Of two registrations for one Secret, the first counts.
func (a *addOn) wishes(agent auth.Identity) (map[place]wish, error) {
	if count := len(a.Status.Registrations); count > maxRegistrations {
		return nil, fmt.Errorf("the add-on has %d registrations, and the agent serves at most %d", count, maxRegistrations)
	}
	wishes := map[place]wish{}
	for _, e := range slices.Backward(a.Status.Registrations) {
		w := a.wish(e, agent.Cluster)
		if w.signer == "" {
			continue // the hub has yet to fill it in
		}
		namespace, err := a.installNamespace()
		if err = cmp.Or(err, w.check(agent)); err != nil {
			return nil, err
		}
		wishes[place{namespace, w.secretName()}] = w
	}
	return wishes, nil
}

func (a *addOn) wish(e entry, cluster string) wish {
	w := wish{addOn: a.Name, signer: e.SignerName, subject: e.Subject}
	switch {
	case e.Type == typeKubeClient:
		w.driver, w.signer, w.subject = cmp.Or(e.KubeClient.Driver, driverCSR), certificatesv1.KubeAPIServerClientSignerName, e.KubeClient.Subject
	case e.Type == typeCustomSigner:
		w.signer, w.subject = e.CustomSigner.SignerName, e.CustomSigner.Subject
	case e.SignerName == certificatesv1.KubeAPIServerClientSignerName:
		w.driver = cmp.Or(a.Status.KubeClientDriver, driverCSR)
	}
	w.Units, w.OldUnits = slices.Concat(w.Units, w.OldUnits), nil

	own := auth.Identity{Cluster: cluster}.AddOnGroup(a.Name)
	w.User = cmp.Or(w.User, own+":agent:"+a.Name)
	switch {
	case w.driver == driverToken:
		w.subject = subject{User: w.accountUser(cluster)}
	case w.driver != "" && len(w.Groups) == 0:
		w.Groups = []string{own}
	}
	return w
}

// check refuses a wish that would give an add-on the agent's Secret or its identity.
func (w wish) check(agent auth.Identity) error {
	switch name := w.secretName(); {
	case name == ocm.BootstrapSecret:
		return fmt.Errorf("the Secret name %s is the agent's own: give the add-on another name", name)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%.300q cannot be a Secret's name: give the add-on or its signer another name", name)
	case strings.HasPrefix(w.User, agent.Group()+":"), slices.Contains(w.Groups, agent.Group()), slices.Contains(w.Groups, auth.AgentsGroup):
		return fmt.Errorf("the subject of Secret %s has the user or a group of the cluster's agent: give the add-on a subject of its own", name)
	}
	return nil
}

func (w wish) secretName() string {
	if w.driver != "" {
		return w.addOn + "-hub-kubeconfig"
	}
	return w.addOn + "-" + strings.ReplaceAll(w.signer, "/", "-") + "-client-cert"
}

// account is the ServiceAccount, in the cluster's namespace on the hub, of the token driver.
func (w wish) account() string { return w.addOn + "-agent" }

func (w wish) accountUser(cluster string) string {
	return "system:serviceaccount:" + cluster + ":" + w.account()
}

// dnsName is in every certificate that is requested for the add-on.
func (w wish) dnsName() string { return w.addOn + "." + group }
