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
	// settleTime is how long it can take for an instance to appear after an insert request that got no answer.
	settleTime = 5 * time.Minute
)

// startAttempt starts an attempt to create the instance. It stores a token, then records the attempt in the status,
// and only then sends the insert request.
func (p *pass) startAttempt(ctx context.Context) (outcome, error) {
	if !p.isControlPlane() {
		if _, why := p.controlPlane(); why != "" {
			return outcome{reason: reasonWaiting, message: why}, nil
		}
	}
	in := p.newAttempt()
	switch found, err := p.findInstance(ctx, in); {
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
	if err := p.issueToken(ctx, in); err != nil {
		return outcome{}, err
	}
	p.m.Status.Instance = in
	if err := p.save(ctx); err != nil {
		return outcome{}, err
	}
	return p.insert(ctx, nil)
}

// insert sends the attempt's insert request, possibly not for the first time. Every copy of the request carries the
// same token, and that token is not revoked while Google might still carry out one of them.
func (p *pass) insert(ctx context.Context, found *cloud.Instance) (outcome, error) {
	in := p.m.Status.Instance
	token, err := p.token(ctx)
	if err != nil {
		return outcome{}, err
	}
	tokenUnusable := token == "" || time.Until(in.TokenExpires.Time) < tokenLife/2
	if tokenUnusable || p.deleting() || in.SpecHash != specHash(p.m.Spec) || found != nil && !p.owns(found) {
		if p.insertPendingFor > 0 {
			message := "An insert got no answer. Waiting to see whether it makes an instance."
			return outcome{reasonCreating, message, min(p.insertPendingFor, 5*operationPoll)}, nil
		}
		return outcome{reasonWaiting, "An attempt to create the instance was given up.", atOnce}, p.endAttempt(ctx)
	}

	join := script.Join{NodeName: in.NodeName, Token: token}
	if !p.isControlPlane() {
		if why, err := p.prepareJoin(ctx, &join); why != "" || err != nil {
			return outcome{reasonWaiting, why, instancePoll}, err
		}
	}
	startup, err := p.settings.Startup(ctx, p.m, join)
	if err != nil {
		return outcome{}, p.insertFailed(ctx, err)
	}
	before := in.SentAt
	in.SentAt = new(metav1.Now().Rfc3339Copy())
	if err := p.save(ctx); err != nil {
		in.SentAt = before
		return outcome{}, err
	}
	if in.Operation, err = p.compute.Insert(ctx, place(in), p.request(startup)); cloud.Refused(err) {
		in.SentAt = before
		err = p.insertFailed(ctx, err)
	}
	return p.inProgress(), err
}

// insertFailed ends the attempt after a request that is known to have had no effect, unless an earlier copy of the
// request may still produce an instance. Ending it lets the user correct a control plane's spec, which cannot change
// while the status has an instance.
func (p *pass) insertFailed(ctx context.Context, cause error) error {
	if p.insertPendingFor > 0 {
		return cause
	}
	return errors.Join(cause, p.endAttempt(ctx))
}

func (p *pass) request(startup string) cloud.Request {
	spec, in := p.m.Spec, p.m.Status.Instance
	request := cloud.Request{
		RequestID: in.RequestID, Name: p.m.Name, StartupScript: startup,
		Labels:      map[string]string{labelOwner: string(p.m.UID), labelRequest: in.RequestID, labelSpec: in.SpecHash},
		MachineType: string(spec.MachineType), Image: spec.Image, DiskSizeGB: cmp.Or(spec.DiskSizeGB, defaultDiskGB),
		Network: string(spec.Network), Subnetwork: string(spec.Subnetwork), PublicAddress: spec.PublicAddress,
		ServiceAccount: spec.ServiceAccount, Shielded: !spec.Unshielded,
		// The disk's name is unique to the attempt. Google would attach an existing disk with the same name, and delete it
		// with the instance.
		DiskName: in.NodeName, DiskType: string(spec.DiskType),
	}
	for _, tag := range spec.Tags {
		request.Tags = append(request.Tags, string(tag))
	}
	return request
}
