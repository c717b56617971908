// Package hub assembles the hub's jobs, each of which is a package below it.
package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spokelet/spokelet/internal/hub/acceptance"
	"github.com/spokelet/spokelet/internal/hub/approval"
	"github.com/spokelet/spokelet/internal/hub/autoaccept"
	"github.com/spokelet/spokelet/internal/hub/census"
	"github.com/spokelet/spokelet/internal/hub/clustersets"
	"github.com/spokelet/spokelet/internal/hub/delivery"
	"github.com/spokelet/spokelet/internal/hub/expiry"
	"github.com/spokelet/spokelet/internal/hub/gateway"
	"github.com/spokelet/spokelet/internal/hub/importcontroller"
	"github.com/spokelet/spokelet/internal/hub/liveness"
	"github.com/spokelet/spokelet/internal/hub/screening"
	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/hub/uninstall"
	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

var jobs = map[string]func(*state.Hub) *reconcile.Loop{
	"acceptance":  acceptance.New,
	"approval":    approval.New,
	"census":      census.New,
	"cluster-api": importcontroller.NewClusterAPI,
	"expiry":      expiry.New,
	"groups":      clustersets.New,
	"import":      importcontroller.New,
	"invitation":  autoaccept.New,
	"liveness":    liveness.New,
	"screening":   screening.New,
	"uninstall":   uninstall.New,
}

// crews are the jobs of several loops, which have something to clear away at their end.
var crews = map[string]func(*state.Hub) (loops []*reconcile.Loop, stop func()){
	"delivery": delivery.New,
}

// Jobs returns the names of all jobs.
func Jobs() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(jobs)), maps.Keys(crews))))
}

// New returns a function that runs, until its context ends, the named jobs
// while this process leads, and throughout the gateway and the webhook if they have addresses.
func New(env daemon.Env, names []string, gatewayOptions gateway.Options, webhookAddr string) (func(context.Context), error) {
	serves := gatewayOptions.Addr != "" || webhookAddr != ""
	if len(names) == 0 && !serves {
		return nil, errors.New("no controllers are named: choose from " + strings.Join(Jobs(), ", "))
	}
	var parts []func(context.Context)
	var shared *state.Hub
	if len(names) > 0 {
		run, err := env.Lead(ocm.HubNamespace, ocm.HubLock, func(env daemon.Env) (func(context.Context), error) {
			shared = state.New(env.Client, env.Log, env.Health.Part("hub"))
			return build(shared, names)
		})
		if err != nil {
			return nil, err
		}
		parts = append(parts, run)
	}
	watches := shared
	// The jobs' watches end with a term, and the servers go on.
	if serves && (watches == nil || env.Elects()) {
		watches = state.New(env.Client, env.Log, env.Health.Part("clusters"))
		parts = append(parts, watches.Run)
	}
	if webhookAddr != "" {
		run, err := delivery.Webhook(watches, webhookAddr)
		if err != nil {
			return nil, err
		}
		parts = append(parts, run)
	}
	if gatewayOptions.Addr != "" {
		run, err := gateway.New(watches, env.Health.Part("gateway"), gatewayOptions)
		if err != nil {
			return nil, err
		}
		parts = append(parts, run)
	}
	return func(ctx context.Context) { reconcile.RunAll(ctx, parts...) }, nil
}

func build(shared *state.Hub, names []string) (func(context.Context), error) {
	stops := []func(){census.Forget}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if crew, ok := crews[name]; ok {
			shared.AddJob(func(hub *state.Hub) []*reconcile.Loop {
				loops, stop := crew(hub)
				stops = append(stops, stop)
				return loops
			})
			continue
		}
		job, ok := jobs[name]
		if !ok {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(Jobs(), ", "))
		}
		shared.AddJob(func(hub *state.Hub) []*reconcile.Loop { return []*reconcile.Loop{job(hub)} })
	}
	return func(ctx context.Context) {
		shared.Run(ctx)
		for _, stop := range stops {
			stop()
		}
	}, nil
}
