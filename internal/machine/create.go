package machine

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/machine/cloud"
	"github.com/spokelet/spokelet/internal/machine/script"
)

const (
	defaultDiskGB = 30
	// settleTime is how long an insert that got no answer may take to show as an instance.
	settleTime = 5 * time.Minute
)

// begin starts an attempt: it stores a token, and then the request id that goes with it.
func (p *pass) begin(ctx context.Context) (outcome, error) {
	if !p.isControlPlane() {
		if _, why := p.controlPlane(); why != "" {
			return outcome{reason: reasonWaiting, message: why}, nil
		}
	}
	in := p.attempt()
	switch found, err := p.look(ctx, in); {
	case err != nil:
		return outcome{}, err
	case p.owns(found):
		return p.resume(found), nil
	case found != nil:
		return outcome{}, errForeign
	}
	if p.isControlPlane() {
		if why, err := p.nameTaken(ctx); why != "" || err != nil {
			return outcome{reason: reasonNameTaken, message: why}, err
		}
	}
	if err := p.issue(ctx, in); err != nil {
		return outcome{}, err
	}
	p.m.Status.Instance = in
	if err := p.save(ctx); err != nil {
		return outcome{}, err
	}
	return p.insert(ctx, nil)
}

// insert sends the attempt's request, perhaps not for the first time. Whichever
// copy Google takes has the same token, which stays valid while any may count.
func (p *pass) insert(ctx context.Context, found *cloud.Instance) (outcome, error) {
	in := p.m.Status.Instance
	token, err := p.token(ctx)
	if err != nil {
		return outcome{}, err
	}
	useless := token == "" || time.Until(in.TokenExpires.Time) < tokenLife/2
	if useless || p.deleting() || in.SpecHash != specHash(p.m.Spec) || found != nil && !p.owns(found) {
		if p.unsettled > 0 {
			return outcome{reasonCreating, "An insert got no answer. Waiting to see whether it makes an instance.", min(p.unsettled, 5*operationPoll)}, nil
		}
		return outcome{reasonWaiting, "An attempt to create the instance was given up.", atOnce}, p.drop(ctx)
	}

	join := script.Join{NodeName: in.NodeName, Token: token}
	if !p.isControlPlane() {
		if why, err := p.prepareJoin(ctx, &join); why != "" || err != nil {
			return outcome{reasonWaiting, why, instancePoll}, err
		}
	}
	startup, err := p.settings.Startup(ctx, p.m, join)
	if err != nil {
		return outcome{}, p.unsent(ctx, err)
	}
	before := in.SentAt
	in.SentAt = new(metav1.Now().Rfc3339Copy())
	if err := p.save(ctx); err != nil {
		in.SentAt = before
		return outcome{}, err
	}
	if in.Operation, err = p.compute.Insert(ctx, place(in), p.request(startup)); cloud.Refused(err) {
		in.SentAt = before
		err = p.unsent(ctx, err)
	}
	return p.underWay(), err
}

// unsent ends the attempt, unless an earlier copy of its request may count.
// That leaves a control plane's spec free to be corrected.
func (p *pass) unsent(ctx context.Context, cause error) error {
	if p.unsettled > 0 {
		return cause
	}
	return errors.Join(cause, p.drop(ctx))
}

func (p *pass) request(startup string) cloud.Request {
	spec, in := p.m.Spec, p.m.Status.Instance
	request := cloud.Request{
		RequestID: in.RequestID, Name: p.m.Name, StartupScript: startup,
		Labels:      map[string]string{labelOwner: string(p.m.UID), labelRequest: in.RequestID, labelSpec: in.SpecHash},
		MachineType: string(spec.MachineType), Image: spec.Image, DiskSizeGB: cmp.Or(spec.DiskSizeGB, defaultDiskGB),
		Network: string(spec.Network), Subnetwork: string(spec.Subnetwork), PublicAddress: spec.PublicAddress,
		ServiceAccount: spec.ServiceAccount, Shielded: !spec.Unshielded,
		// Google would take over any disk that has the name already, and delete it with the instance.
		DiskName: in.NodeName, DiskType: string(spec.DiskType),
	}
	for _, tag := range spec.Tags {
		request.Tags = append(request.Tags, string(tag))
	}
	return request
}
