package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// hubPatience is how long spokelet-hub gets to record a new holder before accept does.
const hubPatience = 5 * time.Second

// recordHolder sees to it that a signed certificate is recorded in the cluster's ClusterIdentity. Kubernetes
// deletes an approved CSR after an hour, so a hub that is down for longer would never learn of it.
func (a acceptance) recordHolder(ctx context.Context, name string) error {
	if !a.keepsIdentities {
		return nil
	}
	var who applicant
	recorded := func() error {
		who = a.applicantFor(name)
		if user := who.record().User; user == "" || who.identity != nil && who.identity.Spec.User == user {
			return nil
		}
		return notYet{step: "the hub has not recorded the agent"}
	}
	waiting, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	if a.until(waiting, silently, recorded) == nil || recorded() == nil {
		return nil
	}

	switch err := a.writeRecord(ctx, who); {
	case err == nil:
		a.notef("%s: spokelet-hub has not answered, so the agent was recorded for it; rights change once it runs", name)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		// The hub is running after all.
	case apierrors.IsForbidden(err), errors.Is(err, errNoHubUID):
		a.notef("%s: spokelet-hub has not recorded the agent, and you may not (%v): %s", name, err, checkHub)
	default:
		return fmt.Errorf("record the agent in its ClusterIdentity: %w", err)
	}
	return nil
}

var errNoHubUID = errors.New("that takes the right to get the namespace kube-system")

func (a acceptance) writeRecord(ctx context.Context, who applicant) error {
	if who.hub == "" {
		return errNoHubUID
	}
	name := who.cluster.Name
	// Retiring a user cannot be undone, so a cache that may lag is not enough.
	var err error
	if who.cluster, err = getCluster(ctx, a.call, name); err != nil {
		return err
	}
	identity := v1alpha1.ClusterIdentity{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if who.identity != nil {
		identity = *who.identity
	}
	identity.Spec = who.record()
	if api := kube.ClusterIdentities.On(a.client); who.identity == nil {
		_, err = api.Create(ctx, &identity)
	} else {
		_, err = api.Update(ctx, &identity)
	}
	return err
}
