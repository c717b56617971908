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

// findInstance returns the machine's instance. If there is none, it returns the foreign instance that has the
// machine's name in the zone of in, or nil.
func (p *pass) findInstance(ctx context.Context, in *v1alpha1.Instance) (*cloud.Instance, error) {
	if in.SentAt != nil {
		p.insertPendingFor = time.Until(in.SentAt.Add(settleTime))
	}
	found, err := p.compute.Get(ctx, place(in), p.m.Name)
	if err != nil || p.owns(found) {
		return found, err
	}
	// Someone may have renamed the instance, so ask by ID too.
	if in.ID != "" {
		if renamed, err := p.compute.Get(ctx, place(in), in.ID); renamed != nil || err != nil {
			return renamed, err
		}
	}
	moved, err := p.findInAnyZone(ctx, in.Project)
	return cmp.Or(moved, found), err
}

// findInAnyZone searches the project for the machine's instance, because a hub that was restored from a backup may
// not know its zone. It matches the name as well as the label, because a copy of an instance has the same labels.
func (p *pass) findInAnyZone(ctx context.Context, project string) (*cloud.Instance, error) {
	zones, err := p.compute.Zones(ctx, project, p.m.Name)
	for _, zone := range zones {
		// The list can be out of date, so confirm that the instance still exists.
		found, err := p.compute.Get(ctx, cloud.Place{Project: project, Zone: zone}, p.m.Name)
		if err != nil || p.owns(found) {
			return found, err
		}
	}
	return nil, err
}

// newAttempt returns the status for an instance that has not been requested yet.
func (p *pass) newAttempt() *v1alpha1.Instance {
	request := string(uuid.NewUUID())
	return &v1alpha1.Instance{
		Project: p.m.Spec.Project, Zone: p.m.Spec.Zone, RequestID: request, SpecHash: specHash(p.m.Spec),
		NodeName: nodeName(p.m.Name, request), TokenExpires: metav1.NewTime(time.Now().Add(tokenLife)).Rfc3339Copy(),
	}
}

// resume records an existing instance in a status that has none.
func (p *pass) resume(found *cloud.Instance) outcome {
	p.m.Status.Instance = p.newAttempt()
	p.adopt(found)
	return outcome{reasonJoining, "The instance exists already.", atOnce}
}

// adopt copies an instance's details into the status. That includes the request ID from its labels, which a hub that
// was restored from a backup may not know.
func (p *pass) adopt(found *cloud.Instance) {
	in := p.m.Status.Instance
	if request := found.Labels[labelRequest]; request != "" && found.ID != in.ID {
		in.RequestID, in.SpecHash, in.NodeName = request, found.Labels[labelSpec], nodeName(p.m.Name, request)
	}
	in.Created, in.ID, in.Zone = true, found.ID, found.Zone
	in.InternalIP, in.ExternalIP = found.InternalIP, found.ExternalIP
}
