package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

// Screening is what can be said of a CSR from the CSR alone.
type Screening struct {
	// Submitter names the agent or the join token that submitted the CSR. It is empty for anyone else, such as
	// a kubelet or a person. Tokens that the API server does not tell apart share a name.
	Submitter string
	// Request is set if the CSR is a well-formed request for an agent's certificate.
	Request *Request
	// AddOn is set if an agent asks for the certificate of an add-on of its own cluster.
	// Whether the add-on registers that certificate has yet to be checked.
	AddOn *AddOnRequest
	// Fault says why the Submitter may not ask for this. It is empty for a CSR without a Submitter.
	Fault string
}

// AddOnRequest is a request for an add-on's certificate.
type AddOnRequest struct {
	// Agent submitted the request for the add-on called Name.
	Agent         Identity
	Name          string
	Signer, User  string
	Groups, Units []string
}

// Screen checks a CSR against who submitted it. A join token may ask for any agent's certificate. An agent may
// ask for its own, and for those of its cluster's add-ons.
func Screen(csr *certificatesv1.CertificateSigningRequest) Screening {
	var s Screening
	agent, byAgent := ParseUser(csr.Spec.Username)
	if byAgent {
		s.Submitter = csr.Spec.Username
	} else if csr.Spec.Username == ocm.BootstrapUser || slices.Contains(csr.Spec.Groups, ocm.BootstrapGroup) {
		s.Submitter = strings.Join(append([]string{csr.Spec.Username}, csr.Spec.Extra[user.CredentialIDKey]...), " ")
	}

	var fault error
	switch _, forAddOn := csr.Labels[ocm.LabelAddOn]; {
	case forAddOn && byAgent:
		s.AddOn, fault = parseAddOnRequest(csr, agent)
	case forAddOn:
		fault = errors.New("only a cluster's agent may ask for an add-on's certificate")
	default:
		s.Request, fault = parseAgentRequest(csr)
	}
	// If someone approves a faulty request anyway, its user gets a certificate, so Holder must still see it.
	if fault != nil && !(Request{CSR: csr}).IsApproved() {
		s.Request = nil
	}
	if fault != nil && s.Submitter != "" {
		s.Fault = fmt.Sprintf("%.400s", fault)
	}
	return s
}

// parseAgentRequest returns the request along with the error, if it is well-formed but not its submitter's to make.
func parseAgentRequest(csr *certificatesv1.CertificateSigningRequest) (*Request, error) {
	request, err := ParseRequest(csr)
	if err != nil {
		return nil, err
	}
	if agent, byAgent := ParseUser(csr.Spec.Username); byAgent && agent != request.Identity {
		return &request, fmt.Errorf("an agent may ask only for its own name, and not for %q", request.User())
	}
	return &request, ValidateClusterName(request.Cluster)
}

func parseAddOnRequest(csr *certificatesv1.CertificateSigningRequest, agent Identity) (*AddOnRequest, error) {
	name := csr.Labels[ocm.LabelAddOn]
	if name == "" || csr.Labels[clusterv1.ClusterNameLabelKey] != agent.Cluster {
		return nil, fmt.Errorf("its labels do not name an add-on of cluster %q", agent.Cluster)
	}
	parsed, err := parseClientRequest(csr)
	if err != nil {
		return nil, err
	}
	own := name + ".addon.open-cluster-management.io"
	if len(parsed.IPAddresses)+len(parsed.EmailAddresses)+len(parsed.URIs) > 0 ||
		slices.ContainsFunc(parsed.DNSNames, func(dnsName string) bool { return dnsName != own }) {
		return nil, fmt.Errorf("it asks for a subject alternative name other than %s", own)
	}
	return &AddOnRequest{
		Agent: agent, Name: name, Signer: csr.Spec.SignerName, User: parsed.Subject.CommonName,
		Groups: parsed.Subject.Organization, Units: parsed.Subject.OrganizationalUnit,
	}, nil
}
