package registration

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// mend applies a remedy: the certificate at another address if that works, and else the token.
func (a *Agent) mend(ctx context.Context, need remedy, offered *bootstrap, current *credential) error {
	if need.ask == regain && !offered.isNew(current) && time.Since(a.obtained) < regainPause(a.regains) {
		return fmt.Errorf("%s, though it has just issued that certificate: check that its API server trusts its signer, and that nothing on the way ends TLS", need.reason)
	}
	entrances := offered.from(current)
	if r := a.request; r != nil && r.why != renew && r.via == offered.digest {
		i := slices.IndexFunc(entrances, func(e entrance) bool { return e.hub.sameRoute(r.hub) })
		if i >= 0 && (r.watch.Current() || time.Since(r.reached) < a.opts.FailoverAfter && !need.move) {
			if need.ask == "" {
				need.ask = regain
			}
			return a.ask(ctx, need, offered, entrances[i], current)
		}
		a.detour++
	}
	if need.move {
		var worthAsking []entrance
		for _, e := range entrances {
			switch answer := try(ctx, current.at(e.hub)); {
			case answer == untroubled:
				return a.moveTo(ctx, e.hub, offered, current, need.reason)
			// A hub with another CA may have been given this one's records.
			case answer == unknown, answer == forbidden && offered.isNew(current):
				worthAsking = append(worthAsking, e)
			}
		}
		if len(worthAsking) > 0 {
			need.ask, entrances = regain, worthAsking
		}
	}
	if need.ask == "" {
		a.endRequest()
		return fmt.Errorf("%s, and no other address in the bootstrap kubeconfig admits the agent", need.reason)
	}
	return a.ask(ctx, need, offered, entrances[a.detour%len(entrances)], current)
}

func (a *Agent) moveTo(ctx context.Context, hub hubAddress, offered *bootstrap, current *credential, reason string) error {
	moved := current.at(hub)
	moved.bootstrap = offered.digest
	if err := a.store(ctx, moved); err != nil {
		return err
	}
	a.log.Info("using the certificate at another address", zap.String("hub", hub.Server), zap.String("because", reason))
	a.endRequest()
	a.link.setTrouble(untroubled)
	a.wake()
	return errPatient
}

// try reads the agent's cluster on a connection of its own.
func try(ctx context.Context, c *credential) trouble {
	client, err := c.dial()
	if err != nil {
		return lost
	}
	defer client.Reconnect()
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	return troubleOf(kube.ManagedClusters.On(client).Get(ctx, c.Cluster))
}
