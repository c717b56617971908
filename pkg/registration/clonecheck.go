package registration

import (
	"sync"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/agentinfo"
)

// clusterWatch is what clone detection knows about the watch of the ManagedCluster.
// Another agent's writes arrive only through that watch.
type clusterWatch struct {
	// mu is held while the CloneState is set, so that a decision from before a break cannot be stored after it.
	mu sync.Mutex
	// broken is true from a break of the watch until the cluster has been listed again.
	broken bool
	// interrupted says that the instance claim needs a new value, because the watch has been broken.
	interrupted bool
	// breakExpected says that the next break comes from this process changing its certificate. That is
	// no sign of a restore or a snapshot, so it is enough to find the instance claim unchanged afterwards.
	breakExpected bool
}

func (l *link) expectWatchBreak() {
	l.watch.mu.Lock()
	defer l.watch.mu.Unlock()
	l.watch.breakExpected = true
}

// watchBroke takes effect at once, because the watch of the works may come back
// before this one does, and bring a deletion that must not be finished yet.
func (l *link) watchBroke() {
	l.watch.mu.Lock()
	defer l.watch.mu.Unlock()
	l.watch.broken = true
	if l.clones.State() == Alone {
		l.clones.set(Unconfirmed)
	}
}

// watchListed is called after each attempt to list the cluster.
func (l *link) watchListed(err error) {
	l.watch.mu.Lock()
	defer l.watch.mu.Unlock()
	l.watch.interrupted = l.watch.interrupted || err != nil || !l.watch.breakExpected
	l.watch.broken, l.watch.breakExpected = err != nil, false
}

// checkForClones updates the CloneState, and returns what to do about the instance claim.
// cluster is nil unless the hub accepts the agent.
func (l *link) checkForClones(cluster *clusterv1.ManagedCluster) (d decision) {
	l.watch.mu.Lock()
	defer l.watch.mu.Unlock()
	if l.watch.interrupted {
		l.watch.interrupted = false
		l.instance.interrupt()
	}
	switch {
	case cluster == nil:
		l.instance.interrupt()
		d.state = Unconfirmed
	case !l.registers() && !agentinfo.Of(cluster).Published():
		// The registering process may be a stock agent, which would drop this one's claims again and again.
		l.instance.interrupt()
		d.state = Alone
	default:
		d = l.instance.decide(cluster, time.Now())
	}
	if l.watch.broken && d.state == Alone {
		d.state = Unconfirmed
	}
	l.clones.set(d.state)
	return d
}
