package registration

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const registrationClaim = "registration" + v1alpha1.ClaimInstanceSuffix

// simulation runs the decisions of several processes against one ManagedCluster, by a clock of its own.
type simulation struct {
	cluster     *clusterv1.ManagedCluster
	now         time.Time
	running     []*process
	writes      int
	everCloned  bool
	loseReplies bool
}

type process struct {
	instance
	state     CloneState
	everAlone bool
	// due is when the process has asked to decide again, and sawWrites is how many writes it had seen by then.
	due       time.Time
	sawWrites int
}

func newSimulation() *simulation {
	return &simulation{cluster: &clusterv1.ManagedCluster{}, now: time.Unix(1e9, 0)}
}

func (s *simulation) start(claim string) *process {
	return s.resume(&process{instance: instance{claim: claim}})
}

// resume runs a process from a snapshot of another one's memory.
func (s *simulation) resume(snapshot *process) *process {
	p := &process{instance: snapshot.instance, sawWrites: -1}
	p.seen = maps.Clone(p.seen)
	p.interrupt()
	s.running = append(s.running, p)
	return p
}

func (s *simulation) keepOnly(processes ...*process) { s.running = processes }

func (s *simulation) restore(backup *clusterv1.ManagedCluster) {
	s.cluster = backup
	for _, p := range s.running {
		p.interrupt()
		p.sawWrites = -1
	}
}

// run wakes a process only for a write or for its own timer, as the real loop does.
func (s *simulation) run(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); s.now = s.now.Add(10 * time.Millisecond) {
		for _, p := range s.running {
			if p.sawWrites != s.writes || !p.due.IsZero() && !s.now.Before(p.due) {
				s.step(p)
			}
		}
	}
}

func (s *simulation) step(p *process) {
	d := p.decide(s.cluster, s.now)
	p.state, p.sawWrites, p.due = d.state, s.writes, time.Time{}
	p.everAlone = p.everAlone || d.state == Alone
	s.everCloned = s.everCloned || d.state == Cloned
	if d.again > 0 {
		p.due = s.now.Add(d.again)
	}
	if d.value == "" {
		return
	}
	next := s.cluster.DeepCopy()
	p.publish(&next.Status, d)
	if equality.Semantic.DeepEqual(next, s.cluster) {
		return
	}
	s.cluster = next
	s.writes++
	if !s.loseReplies {
		p.observe(next, s.now)
	}
}

func TestOneAgentIsNeverTakenForAClone(t *testing.T) {
	for name, events := range map[string]func(s *simulation){
		"restarts in quick succession": func(s *simulation) {
			for range 10 {
				s.keepOnly(s.start(registrationClaim))
				s.run(50 * time.Millisecond)
			}
		},
		"a handover to a leader that starts before the old one has stopped": func(s *simulation) {
			next := s.start(registrationClaim)
			s.run(20 * time.Millisecond)
			s.keepOnly(next)
		},
		"lost replies": func(s *simulation) {
			s.loseReplies = true
			for range 10 {
				s.restore(s.cluster)
				s.run(50 * time.Millisecond)
			}
		},
		"restores that bring back a predecessor's value, its own earlier one, and none": func(s *simulation) {
			backups := []*clusterv1.ManagedCluster{s.cluster}
			s.keepOnly(s.start(registrationClaim))
			s.run(time.Second)
			for _, backup := range append(backups, s.cluster, &clusterv1.ManagedCluster{}) {
				s.restore(backup)
				s.run(time.Second)
			}
		},
		"a second process of the same agent": func(s *simulation) { s.start("work" + v1alpha1.ClaimInstanceSuffix) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation()
			s.start(registrationClaim)
			s.run(time.Minute)
			events(s)
			s.run(quickTimeout + time.Second)
			assert.False(t, s.everCloned)
			for _, p := range s.running {
				assert.Equal(t, Alone, p.state)
			}
			writes := s.writes
			s.run(time.Hour)
			assert.Equal(t, writes, s.writes, "an idle agent writes nothing")
		})
	}
}

func TestOnlyASuccessorWaitsForAnAnswer(t *testing.T) {
	s := newSimulation()
	first := s.start(registrationClaim)
	s.run(20 * time.Millisecond)
	assert.Equal(t, Alone, first.state)

	second := s.start(registrationClaim)
	s.keepOnly(second)
	s.run(answerWait - 100*time.Millisecond)
	assert.False(t, second.everAlone)
	s.run(200 * time.Millisecond)
	assert.Equal(t, Alone, second.state)
}

func TestAClone(t *testing.T) {
	for name, clone := range map[string]func(s *simulation, original *process) *process{
		"from a copy of the Secret": func(s *simulation, _ *process) *process { return s.start(registrationClaim) },
		"from a snapshot of memory": func(s *simulation, original *process) *process { return s.resume(original) },
		"among several": func(s *simulation, _ *process) *process {
			s.start(registrationClaim)
			return s.start(registrationClaim)
		},
		"that restarts while it is reported": func(s *simulation, original *process) *process {
			s.start(registrationClaim)
			s.run(7 * time.Second)
			s.keepOnly(original)
			return s.start(registrationClaim)
		},
		"beside another process of the original": func(s *simulation, _ *process) *process {
			s.start("work" + v1alpha1.ClaimInstanceSuffix)
			return s.start(registrationClaim)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation()
			original := s.start(registrationClaim)
			s.run(time.Minute)
			copied := clone(s, original)
			s.run(time.Second)
			writes := s.writes
			for range 600 {
				require.True(t, managedcluster.IsCloned(s.cluster))
				for _, p := range s.running {
					require.Equal(t, Cloned, p.state)
				}
				s.run(100 * time.Millisecond)
			}
			assert.False(t, copied.everAlone, "the clone was free to finish a deletion")
			assert.LessOrEqual(t, s.writes-writes, len(s.running)*int(time.Minute/slowInterval+1))

			s.keepOnly(original)
			s.run(slowInterval + slowTimeout + time.Second)
			assert.False(t, managedcluster.IsCloned(s.cluster))
			assert.Equal(t, Alone, original.state)
		})
	}
}
