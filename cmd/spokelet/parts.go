package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spokelet/spokelet/internal/platform/daemon"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/reconcile"
	"github.com/spokelet/spokelet/pkg/agentinfo"
	"github.com/spokelet/spokelet/pkg/proxy"
	"github.com/spokelet/spokelet/pkg/registration"
	"github.com/spokelet/spokelet/pkg/registration/addon"
	"github.com/spokelet/spokelet/pkg/work"
)

// A link returns the job that runs tenants with a hub credential.
type link func(daemon.Env, ...registration.Tenant) (job, error)

func (o *options) agent(env daemon.Env) (job, error) {
	return o.besideProxy(env, o.ownCredential, o.worker(env))
}

func (o *options) register(env daemon.Env) (job, error) { return o.ownCredential(env) }

func (o *options) deliver(env daemon.Env) (job, error) {
	env.Health.Part("work") // so that /readyz fails until the tenant has started
	if o.withProxy {
		return o.besideProxy(env, o.givenCredential, o.worker(env))
	}
	return o.givenCredential(env, o.worker(env))
}

func (o *options) serve(env daemon.Env) (job, error) { return o.besideProxy(env, o.givenCredential) }

// addFeature may be called again with the same feature, because the parts are set up for each term as leader.
func (o *options) addFeature(feature agentinfo.Feature) {
	if !slices.Contains(o.process.Features, feature) {
		o.process.Features = append(o.process.Features, feature)
	}
}

func (o *options) worker(env daemon.Env) registration.Tenant {
	o.addFeature(agentinfo.OrphanOnDelete)
	return func(ctx context.Context, hub *kube.Client, accepted <-chan struct{}) {
		opts := o.work
		opts.Limiter = &work.Limiter{}
		defer registration.Clones(ctx).Notify(func(state registration.CloneState) {
			opts.Limiter.Set(work.Limits{
				NoStatus: state == registration.Cloned, NoFinishing: state != registration.Alone,
			})
		})()
		work.New(env, hub, opts).Run(ctx, accepted)
	}
}

func (o *options) besideProxy(env daemon.Env, connect link, tenants ...registration.Tenant) (job, error) {
	config, err := o.daemon.Config.Config()
	if err != nil {
		return nil, err
	}
	o.proxy.ClusterName = o.work.ClusterName
	server, err := proxy.New(env, config, o.proxy)
	if err != nil {
		return nil, err
	}
	if o.proxy.Tunnel {
		o.addFeature(agentinfo.Tunnel)
	}
	run, err := connect(env, append(tenants, server.Attach)...)
	return func(ctx context.Context) { reconcile.RunAll(ctx, run, server.Run) }, err
}

func (o *options) ownCredential(env daemon.Env, tenants ...registration.Tenant) (job, error) {
	tenants = append(tenants, addon.Tenant(env, addon.Options{
		CertificateLifetime: o.registration.CertificateLifetime, RenewAfter: o.registration.RenewAfter,
	}))
	o.registration.Tenants, o.registration.Features = tenants, o.process.Features
	agent, err := registration.New(env, o.registration)
	if err != nil {
		return nil, err
	}
	return agent.Run, nil
}

func (o *options) givenCredential(env daemon.Env, tenants ...registration.Tenant) (job, error) {
	switch file, dir := o.hub.Kubeconfig != "", o.hubSecretDir != ""; {
	case o.hubSecret && !file && !dir:
		return registration.Follow(env, o.process, o.work.ClusterName, o.work.Namespace, tenants...), nil
	case o.hubSecret || file == dir:
		return nil, errors.New("--hub-kubeconfig is required, or else --hub-secret or --hub-secret-dir: give one of them")
	case dir:
		return registration.FollowMount(env, o.process, o.work.ClusterName, o.hubSecretDir, tenants...), nil
	}
	hub, err := o.hub.Client(kube.Options{})
	if err != nil {
		return nil, fmt.Errorf("--hub-kubeconfig: %w", err)
	}
	var jobs []job
	for _, tenant := range tenants {
		jobs = append(jobs, func(ctx context.Context) { tenant(ctx, hub, nil) })
	}
	return func(ctx context.Context) { reconcile.RunAll(ctx, jobs...) }, nil
}
