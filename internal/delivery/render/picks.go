package render

import (
	"context"
	"os"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
	"github.com/spokelet/spokelet/internal/delivery/render/fleet"
	"github.com/spokelet/spokelet/internal/delivery/render/repofs"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// GroupPicks carries out bundle.GroupPicks.
func GroupPicks(_ context.Context, request bundle.Request) (map[string][]v1alpha1.Target, error) {
	root, err := os.OpenRoot(request.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	tree, err := repofs.Within(root)
	if err != nil {
		return nil, err
	}
	picks := map[string][]v1alpha1.Target{}
	for _, path := range request.Paths {
		file, err := fleet.Read(tree, path)
		if err != nil {
			return nil, err
		}
		targets := file.OverrideTargets
		for _, custom := range file.TargetCustomizations {
			targets = append(targets, custom.Target)
		}
		for _, target := range targets {
			if target.ClusterGroup != "" || target.ClusterGroupSelector != nil {
				picks[path] = append(picks[path], target.Target)
			}
		}
	}
	return picks, nil
}
