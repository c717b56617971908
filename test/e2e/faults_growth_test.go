package e2e

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

func (s *storm) sum(t require.TestingT, metric string) map[string]float64 {
	sums := map[string]float64{}
	for name, daemons := range s.processes() {
		for _, daemon := range daemons {
			value, err := daemon.Metric(s.t.Context(), metric)
			require.NoError(t, err)
			sums[name] += value
		}
	}
	return sums
}

// goroutines returns each process's median over a second, so that a renewal under way does not count.
func (s *storm) goroutines() map[string]float64 {
	samples := map[string][]float64{}
	for range 9 {
		for name, count := range s.sum(s.t, "go_goroutines") {
			samples[name] = append(samples[name], count)
		}
		time.Sleep(2 * tick) // spreads the samples over that second
	}
	medians := map[string]float64{}
	for name, counts := range samples {
		slices.Sort(counts)
		medians[name] = counts[len(counts)/2]
		require.Positive(s.t, medians[name])
	}
	return medians
}

func (s *storm) assertNoGrowth(before map[string]float64) {
	for deadline := time.Now().Add(stormPatience); ; {
		after, grown := s.goroutines(), false
		for name := range after {
			grown = grown || after[name] > before[name]+s.goroutineSlack(name)
		}
		if !grown {
			s.t.Logf("goroutines went from %v to %v", before, after)
			return
		}
		require.True(s.t, time.Now().Before(deadline), "goroutines grew from %v to %v", before, after)
	}
}

// goroutineSlack is for connections that come and go. Each renewal replaces
// those of an agent and its tunnel, so only the agent that never renews is held closely.
func (s *storm) goroutineSlack(process string) float64 {
	for _, c := range s.clusters {
		if process == c.process() && !c.renews {
			return 1
		}
	}
	return 4
}
