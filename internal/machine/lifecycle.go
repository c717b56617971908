package machine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/machine/cloud"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/gce/v1alpha1"
)

// The reasons of the Ready condition.
const (
	reasonJoined       = "Joined"
	reasonWaiting      = "Waiting"
	reasonCreating     = "Creating"
	reasonJoining      = "Joining"
	reasonJoinExpired  = "JoinExpired"
	reasonNotRunning   = "NotRunning"
	reasonUnavailable  = "ClusterUnavailable"
	reasonOutdated     = "Outdated"
	reasonDeleting     = "Deleting"
	reasonHasNodes     = "HasNodes"
	reasonHasWorkloads = "HasWorkloads"
	reasonNameTaken    = "NameTaken"
	reasonForeign      = "ForeignInstance"
	reasonLost         = "InstanceLost"
	reasonGoogleError  = "GoogleError"
	reasonError        = "Error"
)

// An instance's labels. Only the first says whose it is; the others restore a status that was lost.
const (
	labelOwner   = "spokelet-machine"
	labelRequest = "spokelet-request"
	labelSpec    = "spokelet-spec"
)

var errForeign = errors.New("an instance of this name exists without this machine's label " + labelOwner + ", and is left alone")

// outcome is where a pass leaves a machine, and when to look again if no event comes.
type outcome struct {
	reason, message string
	again           time.Duration
}

// run takes the machine one step through its life.
func (p *pass) run(ctx context.Context) (outcome, error) {
	if !slices.Contains(p.m.Finalizers, v1alpha1.Finalizer) {
		if p.deleting() {
			p.m = nil
			return outcome{}, nil
		}
		saved, err := kube.GCEMachines.On(p.hub.Client).SetFinalizer(ctx, p.m, v1alpha1.Finalizer, true)
		if err != nil {
			return outcome{}, fmt.Errorf("set the finalizer: %w", err)
		}
		p.keep(saved)
	}
	if p.deleting() {
		// A machine that is deleted along with its CRD leaves its instance, its Node and its cluster.
		if intact, err := kube.GCEMachines.On(p.hub.Client).IntactSince(ctx, p.m.DeletionTimestamp); err != nil {
			return outcome{}, err
		} else if !intact {
			return outcome{}, p.removeFinalizer(ctx)
		}
	}
	in := p.m.Status.Instance
	switch {
	case in == nil && p.deleting():
		return p.finish(ctx)
	case in == nil:
		return p.begin(ctx)
	case in.Operation != "":
		if done, err := p.follow(ctx); !done {
			return p.underWay(), err
		}
	}

	found, err := p.look(ctx, in)
	if err != nil {
		return outcome{}, err
	}
	// An instance shows before its insert ends, and goes again if that fails.
	if p.owns(found) && (in.Created || found.Status == cloud.Running || p.unsettled <= 0 || found.Zone != in.Zone) {
		p.adopt(found)
	}
	switch {
	case !in.Created:
		return p.insert(ctx, found)
	case !p.owns(found):
		return p.gone(ctx, found)
	}
	if err := p.noteJoin(ctx); err != nil {
		return outcome{}, err
	}
	switch {
	case p.deleting():
		return p.destroy(ctx)
	case !p.isControlPlane() && in.SpecHash != specHash(p.m.Spec):
		return p.replace(ctx)
	}
	p.m.Status.Failure = nil
	p.m.Status.Replacing = p.m.Status.Replacing && !in.Joined
	reason, message := p.describe(found)
	return outcome{reason, message, instancePoll}, nil
}

// follow reports whether the operation has ended without an error.
func (p *pass) follow(ctx context.Context) (bool, error) {
	in := p.m.Status.Instance
	operation, err := p.compute.Operation(ctx, place(in), in.Operation)
	switch {
	case cloud.NotFound(err):
		// Google forgets operations. The instance tells how it went.
	case err != nil || !operation.Done:
		return false, err
	case operation.Failure == nil:
		in.Created = true
	case in.Created:
		in.Operation = ""
		return false, operation.Failure
	default:
		// Its request id would only bring back the same failure.
		return false, errors.Join(operation.Failure, p.drop(ctx))
	}
	in.Operation = ""
	return true, nil
}

func (p *pass) underWay() outcome {
	if in := p.m.Status.Instance; in != nil && in.Created {
		return outcome{reasonDeleting, "Google is deleting the instance.", operationPoll}
	}
	return outcome{reasonCreating, "Google is creating the instance.", operationPoll}
}

// noteJoin withdraws the token once it has served, since any pod can read it from the metadata.
func (p *pass) noteJoin(ctx context.Context) error {
	in := p.m.Status.Instance
	if in.Joined = in.Joined || p.hasJoined(); !in.Joined || in.TokenRevoked {
		return nil
	}
	// The work is the only proof of a node's join, so that is stored first.
	if err := p.save(ctx); err != nil {
		return err
	}
	err := p.revoke(ctx)
	in.TokenRevoked = err == nil
	return err
}

func (p *pass) hasJoined() bool {
	if p.isControlPlane() {
		return brought(p.m, p.cluster()) && claim(p.cluster(), v1alpha1.ClaimMachine) != ""
	}
	work := p.works.Get(p.m.Spec.ClusterName, joinWorkName(p.m.Status.Instance))
	return work != nil && meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkComplete)
}

func (p *pass) describe(found *cloud.Instance) (reason, message string) {
	in := p.m.Status.Instance
	switch {
	case found.Status != cloud.Running:
		return reasonNotRunning, "The instance is " + found.Status + "."
	case !in.Joined && time.Now().After(in.TokenExpires.Time):
		return reasonJoinExpired, "The instance did not join while its token was valid. Its serial console says why. Delete this machine, and create it again."
	case !in.Joined:
		return reasonJoining, "The instance runs, and has yet to join."
	case p.isControlPlane():
		if why := unusable(p.m, p.cluster()); why != "" {
			return reasonUnavailable, why
		}
	}
	return reasonJoined, "The instance runs, and has joined."
}

func (p *pass) deleting() bool       { return p.m.DeletionTimestamp != nil }
func (p *pass) isControlPlane() bool { return p.m.Spec.Role == v1alpha1.ControlPlane }

func (p *pass) owns(found *cloud.Instance) bool {
	return found != nil && found.Labels[labelOwner] == string(p.m.UID)
}

func place(in *v1alpha1.Instance) cloud.Place { return cloud.Place{Project: in.Project, Zone: in.Zone} }

func nodeName(machine, requestID string) string { return fmt.Sprintf("%s-%.8s", machine, requestID) }

func specHash(spec v1alpha1.Spec) string {
	encoded, _ := json.Marshal(spec) // it holds nothing that can fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}
