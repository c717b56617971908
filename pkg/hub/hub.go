// Package hub assembles the hub's jobs, each of which is a package below it.
package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spokelet/spokelet/internal/daemon"
	"github.com/spokelet/spokelet/internal/reconcile"
	"github.com/spokelet/spokelet/pkg/hub/acceptance"
	"github.com/spokelet/spokelet/pkg/hub/approval"
	"github.com/spokelet/spokelet/pkg/hub/expiry"
	"github.com/spokelet/spokelet/pkg/hub/gateway"
	"github.com/spokelet/spokelet/pkg/hub/liveness"
	"github.com/spokelet/spokelet/pkg/hub/state"
)

var jobs = map[string]func(*state.Hub) *reconcile.Loop{
	"acceptance": acceptance.New,
	"approval":   approval.New,
	"expiry":     expiry.New,
	"liveness":   liveness.New,
}

// Jobs returns the names of all jobs.
func Jobs() []string { return slices.Sorted(maps.Keys(jobs)) }

// New returns a function that runs the named jobs, and the gateway if that has
// an address, until its context ends.
func New(env daemon.Env, names []string, gatewayOptions gateway.Options) (func(context.Context), error) {
	if len(names) == 0 && gatewayOptions.Addr == "" {
		return nil, errors.New("no controllers are named: choose from " + strings.Join(Jobs(), ", "))
	}
	shared := state.New(env.Client, env.Log, env.Health.Part("hub"))
	var loops []*reconcile.Loop
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		build, ok := jobs[name]
		if !ok {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(Jobs(), ", "))
		}
		loops = append(loops, build(shared))
	}
	runJobs := func(ctx context.Context) { shared.Run(ctx, loops...) }
	if gatewayOptions.Addr == "" {
		return runJobs, nil
	}
	runGateway, err := gateway.New(shared, env.Health.Part("gateway"), gatewayOptions)
	return func(ctx context.Context) { reconcile.RunAll(ctx, runJobs, runGateway) }, err
}
