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
		Conditions    []metav1.Condition  `json:"conditions"`
		Namespace     string              `json:"namespace"`
		Registrations []registrationEntry `json:"registrations"`
		HealthCheck   struct {
			Mode string `json:"mode"`
		} `json:"healthCheck"`
		KubeClientDriver string `json:"kubeClientDriver"` // v1alpha1
	} `json:"status"`
}

// registrationEntry is one item of status.registrations. Type and the fields after it exist only in v1beta1.
type registrationEntry struct {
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

// objectKey is the namespace and name of a Secret or a Lease.
type objectKey struct{ namespace, name string }

func (p objectKey) String() string { return p.namespace + "/" + p.name }

// desiredCredential is the credential that one registration asks for, with the defaults filled in.
type desiredCredential struct {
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

// desiredCredentials returns what the add-on asks for. If two registrations name one Secret, the first counts.
func (a *addOn) desiredCredentials(agent auth.Identity) (map[objectKey]desiredCredential, error) {
	if count := len(a.Status.Registrations); count > maxRegistrations {
		return nil, fmt.Errorf("the add-on has %d registrations, and the agent serves at most %d", count, maxRegistrations)
	}
	desired := map[objectKey]desiredCredential{}
	for _, e := range slices.Backward(a.Status.Registrations) {
		d := a.desiredCredential(e, agent.Cluster)
		if d.signer == "" {
			continue // the hub has yet to fill it in
		}
		namespace, err := a.installNamespace()
		if err = cmp.Or(err, d.check(agent)); err != nil {
			return nil, err
		}
		desired[objectKey{namespace, d.secretName()}] = d
	}
	return desired, nil
}

func (a *addOn) desiredCredential(e registrationEntry, cluster string) desiredCredential {
	d := desiredCredential{addOn: a.Name, signer: e.SignerName, subject: e.Subject}
	switch {
	case e.Type == typeKubeClient:
		d.driver = cmp.Or(e.KubeClient.Driver, driverCSR)
		d.signer, d.subject = certificatesv1.KubeAPIServerClientSignerName, e.KubeClient.Subject
	case e.Type == typeCustomSigner:
		d.signer, d.subject = e.CustomSigner.SignerName, e.CustomSigner.Subject
	case e.SignerName == certificatesv1.KubeAPIServerClientSignerName:
		d.driver = cmp.Or(a.Status.KubeClientDriver, driverCSR)
	}
	d.Units, d.OldUnits = slices.Concat(d.Units, d.OldUnits), nil

	own := auth.Identity{Cluster: cluster}.AddOnGroup(a.Name)
	d.User = cmp.Or(d.User, own+":agent:"+a.Name)
	switch {
	case d.driver == driverToken:
		d.subject = subject{User: d.accountUser(cluster)}
	case d.driver != "" && len(d.Groups) == 0:
		d.Groups = []string{own}
	}
	return d
}

// check refuses a credential that would give an add-on the agent's Secret or its identity.
func (d desiredCredential) check(agent auth.Identity) error {
	switch name := d.secretName(); {
	case name == ocm.BootstrapSecret:
		return fmt.Errorf("the Secret name %s is the agent's own: give the add-on another name", name)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%.300q cannot be a Secret's name: give the add-on or its signer another name", name)
	case strings.HasPrefix(d.User, agent.Group()+":"),
		slices.Contains(d.Groups, agent.Group()), slices.Contains(d.Groups, auth.AgentsGroup):
		return fmt.Errorf("the subject of Secret %s has the user or a group of the cluster's agent: "+
			"give the add-on a subject of its own", name)
	}
	return nil
}

func (d desiredCredential) secretName() string {
	if d.driver != "" {
		return d.addOn + "-hub-kubeconfig"
	}
	return d.addOn + "-" + strings.ReplaceAll(d.signer, "/", "-") + "-client-cert"
}

// account is the ServiceAccount, in the cluster's namespace on the hub, of the token driver.
func (d desiredCredential) account() string { return d.addOn + "-agent" }

func (d desiredCredential) accountUser(cluster string) string {
	return "system:serviceaccount:" + cluster + ":" + d.account()
}

// dnsName is in every certificate that is requested for the add-on.
func (d desiredCredential) dnsName() string { return d.addOn + "." + group }
