package machine

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/spokelet/spokelet/internal/machine/cloud"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

// look returns the machine's instance, or else what has its name at in's place, if anything does.
func (p *pass) look(ctx context.Context, in *v1alpha1.Instance) (*cloud.Instance, error) {
	if in.SentAt != nil {
		p.unsettled = time.Until(in.SentAt.Add(settleTime))
	}
	found, err := p.compute.Get(ctx, place(in), p.m.Name)
	if err != nil || p.owns(found) {
		return found, err
	}
	// One that was renamed is not gone.
	if in.ID != "" {
		if renamed, err := p.compute.Get(ctx, place(in), in.ID); renamed != nil || err != nil {
			return renamed, err
		}
	}
	moved, err := p.elsewhere(ctx, in.Project)
	return cmp.Or(moved, found), err
}

// elsewhere finds an instance in a zone that a restored hub knows nothing of. It
// goes by name as well as by label, because a copy of an instance has its labels.
func (p *pass) elsewhere(ctx context.Context, project string) (*cloud.Instance, error) {
	zones, err := p.compute.Zones(ctx, project, p.m.Name)
	for _, zone := range zones {
		// A list may still have one that was deleted.
		if found, err := p.compute.Get(ctx, cloud.Place{Project: project, Zone: zone}, p.m.Name); err != nil || p.owns(found) {
			return found, err
		}
	}
	return nil, err
}

// attempt returns the record of an instance that has yet to be asked for.
func (p *pass) attempt() *v1alpha1.Instance {
	request := string(uuid.NewUUID())
	return &v1alpha1.Instance{
		Project: p.m.Spec.Project, Zone: p.m.Spec.Zone, RequestID: request, SpecHash: specHash(p.m.Spec),
		NodeName: nodeName(p.m.Name, request), TokenExpires: metav1.NewTime(time.Now().Add(tokenLife)).Rfc3339Copy(),
	}
}

// resume gives a machine whose status has no instance the one that was found.
func (p *pass) resume(found *cloud.Instance) outcome {
	p.m.Status.Instance = p.attempt()
	p.adopt(found)
	return outcome{reasonJoining, "The instance exists already.", atOnce}
}

// adopt takes what the instance says of itself, which a restored hub may not know.
func (p *pass) adopt(found *cloud.Instance) {
	in := p.m.Status.Instance
	if request := found.Labels[labelRequest]; request != "" && found.ID != in.ID {
		in.RequestID, in.SpecHash, in.NodeName = request, found.Labels[labelSpec], nodeName(p.m.Name, request)
	}
	in.Created, in.ID, in.Zone, in.InternalIP, in.ExternalIP = true, found.ID, found.Zone, found.InternalIP, found.ExternalIP
}
