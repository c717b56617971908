package registration

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// recoverAccess carries out a recovery. It uses the present certificate at another endpoint if
// that works, and otherwise asks for a certificate with the join token.
func (a *Agent) recoverAccess(
	ctx context.Context, need recovery, bootstrap *bootstrapConfig, current *credential,
) error {
	if need.request == regain && !bootstrap.isNew(current) && time.Since(a.obtained) < regainPause(a.regains) {
		return fmt.Errorf("%s, though it has just issued that certificate: "+
			"check that its API server trusts its signer, and that nothing on the way ends TLS", need.reason)
	}
	endpoints := bootstrap.from(current)
	if r := a.request; r != nil && r.purpose != renew && r.bootstrapDigest == bootstrap.digest {
		i := slices.IndexFunc(endpoints, func(e endpoint) bool { return e.hub.sameRoute(r.hub) })
		if i >= 0 && (r.watch.Current() || time.Since(r.reached) < a.opts.FailoverAfter && !need.tryOtherEndpoints) {
			if need.request == "" {
				need.request = regain
			}
			return a.requestWithToken(ctx, need, bootstrap, endpoints[i], current)
		}
		a.failedEndpoints++
	}
	if need.tryOtherEndpoints {
		var worthAsking []endpoint
		for _, e := range endpoints {
			switch answer := tryCredential(ctx, current.at(e.hub)); {
			case answer == noProblem:
				return a.moveTo(ctx, e.hub, bootstrap, current, need.reason)
			// This hub does not accept the certificate, but it may be a restored copy that has a record of the agent's key.
			case answer == unauthenticated, answer == forbidden && bootstrap.isNew(current):
				worthAsking = append(worthAsking, e)
			}
		}
		if len(worthAsking) > 0 {
			need.request, endpoints = regain, worthAsking
		}
	}
	if need.request == "" {
		a.endRequest()
		return fmt.Errorf("%s, and no other address in the bootstrap kubeconfig accepts the certificate", need.reason)
	}
	return a.requestWithToken(ctx, need, bootstrap, endpoints[a.failedEndpoints%len(endpoints)], current)
}

func (a *Agent) moveTo(
	ctx context.Context, hub hubAddress, bootstrap *bootstrapConfig, current *credential, reason string,
) error {
	moved := current.at(hub)
	moved.bootstrapDigest = bootstrap.digest
	if err := a.store(ctx, moved); err != nil {
		return err
	}
	a.log.Info("using the certificate at another address", zap.String("hub", hub.Server), zap.String("because", reason))
	a.endRequest()
	a.conn.setProblem(noProblem)
	a.wake()
	return errInProgress
}

// tryCredential reads the agent's ManagedCluster on a separate connection, to find out whether a credential works.
func tryCredential(ctx context.Context, c *credential) accessProblem {
	client, err := c.dial()
	if err != nil {
		return unreachable
	}
	defer client.Reconnect()
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	return problemOf(kube.ManagedClusters.On(client).Get(ctx, c.Cluster))
}
