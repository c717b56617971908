package screening

import (
	"context"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
)

// addOn is what the hub reads of a ManagedClusterAddOn, in either version. An admission policy keeps agents
// from adding signers or subjects to it.
type addOn struct {
	kube.Meta `json:"metadata"`
	Status    struct {
		Registrations []entry `json:"registrations"`
	} `json:"status"`
}

// entry is one item of status.registrations. Only v1beta1 has a Type, which names the field that applies.
type entry struct {
	SignerName string  `json:"signerName"`
	Subject    subject `json:"subject"`

	Type         string       `json:"type"`
	KubeClient   registration `json:"kubeClient"`
	CustomSigner registration `json:"customSigner"`
}

// registration is a certificate that an add-on is meant to have.
type registration struct {
	SignerName string  `json:"signerName"`
	Subject    subject `json:"subject"`
}

type subject struct {
	User     string   `json:"user"`
	Groups   []string `json:"groups"`
	Units    []string `json:"organizationUnits"`
	OldUnits []string `json:"organizationUnit"` // v1alpha1
}

func (e entry) registration() registration {
	switch e.Type {
	case "kubeClient":
		return registration{SignerName: certificatesv1.KubeAPIServerClientSignerName, Subject: e.KubeClient.Subject}
	case "customSigner":
		return e.CustomSigner
	}
	return registration{SignerName: e.SignerName, Subject: e.Subject}
}

// allows reports whether a request asks for no more than the registration and the add-on's defaults give.
func (r registration) allows(request *auth.AddOnRequest) bool {
	group := request.Agent.AddOnGroup(request.Name)
	// Older stock agents end the default user with their own name, and newer ones with the add-on's.
	defaultUser := strings.HasPrefix(request.User, group+":agent:")
	return request.Signer == r.SignerName &&
		(defaultUser || request.User != "" && request.User == r.Subject.User) &&
		sets.New(r.Subject.Groups...).Insert(group).HasAll(request.Groups...) &&
		sets.New(r.Subject.Units...).Insert(r.Subject.OldUnits...).HasAll(request.Units...)
}

// readRegistrations returns none if there is no such add-on. It asks the server, because a watch could lag
// behind the agent's and have a valid request denied.
func readRegistrations(ctx context.Context, hub *kube.Client, request *auth.AddOnRequest) ([]registration, error) {
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		addOns := kube.Type[*addOn]{
			Group: "addon.open-cluster-management.io", Version: version, Resource: "managedclusteraddons",
		}
		found, err := addOns.On(hub).In(request.Agent.Cluster).Get(ctx, request.Name)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read add-on %s: %w", request.Name, err)
		}
		var registrations []registration
		for _, e := range found.Status.Registrations {
			registrations = append(registrations, e.registration())
		}
		return registrations, nil
	}
	return nil, nil
}
