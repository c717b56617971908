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

// The labels on an instance. labelOwner alone decides which machine it belongs to. The others let the controller
// rebuild a status that was lost.
const (
	labelOwner   = "spokelet-machine"
	labelRequest = "spokelet-request"
	labelSpec    = "spokelet-spec"
)

var errForeign = errors.New("an instance of this name exists without this machine's label " + labelOwner +
	", and is left alone")

// outcome is the result of a pass: the reason and message of the Ready condition, and when to reconcile again if no
// event comes first.
type outcome struct {
	reason, message string
	again           time.Duration
}

// run takes the next step in the machine's life cycle.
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
		// When the machine is deleted only because its CRD was, its instance, its Node and its cluster are kept.
		if intact, err := kube.GCEMachines.On(p.hub.Client).IntactSince(ctx, p.m.DeletionTimestamp); err != nil {
			return outcome{}, err
		} else if !intact {
			return outcome{}, p.removeFinalizer(ctx)
		}
	}
	in := p.m.Status.Instance
	switch {
	case in == nil && p.deleting():
		return p.finalize(ctx)
	case in == nil:
		return p.startAttempt(ctx)
	case in.Operation != "":
		if done, err := p.pollOperation(ctx); !done {
			return p.inProgress(), err
		}
	}

	found, err := p.findInstance(ctx, in)
	if err != nil {
		return outcome{}, err
	}
	// An instance is visible before its insert has finished, and disappears again if that fails. So it is adopted only
	// once it is known to stay.
	if p.owns(found) && (in.Created || found.Status == cloud.Running || p.insertPendingFor <= 0 ||
		found.Zone != in.Zone) {
		p.adopt(found)
	}
	switch {
	case !in.Created:
		return p.insert(ctx, found)
	case !p.owns(found):
		return p.handleLostInstance(ctx, found)
	}
	if err := p.recordJoin(ctx); err != nil {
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

// pollOperation reports whether the current operation has finished successfully.
func (p *pass) pollOperation(ctx context.Context) (bool, error) {
	in := p.m.Status.Instance
	operation, err := p.compute.Operation(ctx, place(in), in.Operation)
	switch {
	case cloud.NotFound(err):
		// Google deletes old operations. The caller learns the result by looking for the instance.
	case err != nil || !operation.Done:
		return false, err
	case operation.Failure == nil:
		in.Created = true
	case in.Created:
		in.Operation = ""
		return false, operation.Failure
	default:
		// The insert failed. Repeating it with the same request ID would return the same failure, so end the attempt.
		return false, errors.Join(operation.Failure, p.endAttempt(ctx))
	}
	in.Operation = ""
	return true, nil
}

func (p *pass) inProgress() outcome {
	if in := p.m.Status.Instance; in != nil && in.Created {
		return outcome{reasonDeleting, "Google is deleting the instance.", operationPoll}
	}
	return outcome{reasonCreating, "Google is creating the instance.", operationPoll}
}

// recordJoin records that the instance has joined, and then revokes its token, because any pod on the instance can
// read the token from the instance's metadata.
func (p *pass) recordJoin(ctx context.Context) error {
	in := p.m.Status.Instance
	if in.Joined = in.Joined || p.hasJoined(); !in.Joined || in.TokenRevoked {
		return nil
	}
	// Revoking deletes the work, which is the only evidence that a node has joined. So save the status first.
	if err := p.save(ctx); err != nil {
		return err
	}
	err := p.revoke(ctx)
	in.TokenRevoked = err == nil
	return err
}

func (p *pass) hasJoined() bool {
	if p.isControlPlane() {
		return createdBy(p.m, p.cluster()) && clusterClaim(p.cluster(), v1alpha1.ClaimMachine) != ""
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
		return reasonJoinExpired, "The instance did not join while its token was valid. " +
			"Its serial console says why. Delete this machine, and create it again."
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
