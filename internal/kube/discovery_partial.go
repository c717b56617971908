package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reachable returns every resource once, as served now. A group that does not
// answer is left out, and is in the error.
func (d *Discovery) Reachable(ctx context.Context) (all []API, err error) {
	now := time.Now()
	root, err := d.read(ctx, "/apis", now)
	for _, group := range append([]metav1.APIGroup{{Versions: coreVersions}}, root.Groups...) {
		first := len(all)
		for _, version := range group.Versions {
			apis, failure := d.served(ctx, group.Name, version.Version, now)
			err = errors.Join(err, failure)
			for _, api := range apis {
				if !slices.ContainsFunc(all[first:], func(other API) bool { return other.Resource == api.Resource }) {
					all = append(all, api)
				}
			}
		}
	}
	return all, err
}
