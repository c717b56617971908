// Package diagnosis finds the first broken link between the hub and what should run
// on a cluster. Gather reads the hub, and Explain decides from that alone.
// Findings quote what clusters report: escape them for wherever they are shown.
package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Link is one step of the way from the hub to a running workload.
type Link string

// The links, in the order in which they are walked.
const (
	Targeting   Link = "targeting"
	Join        Link = "join"
	Certificate Link = "certificate"
	Heartbeat   Link = "heartbeat"
	Tunnel      Link = "tunnel"
	Apply       Link = "apply"
	Health      Link = "health"
)

// Verdict is what was found of a link.
type Verdict string

// The verdicts.
const (
	OK     Verdict = "ok"
	Broken Verdict = "broken"
	// Warning is a fault that does not stop delivery.
	Warning Verdict = "warning"
	// Unchecked is a link of which too little could be read.
	Unchecked Verdict = "unchecked"
	// Skipped is a link that does not apply.
	Skipped Verdict = "skipped"
)

// Finding is the state of one link.
type Finding struct {
	Link    Link     `json:"link"`
	Verdict Verdict  `json:"verdict"`
	Text    string   `json:"text"`
	Details []string `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// Command carries out Fix. It holds only words that a shell takes as they are.
	Command string `json:"command,omitempty"`
}

// Answer has the links that were walked.
type Answer struct {
	Findings []Finding `json:"findings"`
	// Broken is empty if no link is.
	Broken Link `json:"broken,omitempty"`
	// Stale is set if what the cluster reported cannot be taken for its present state.
	Stale string `json:"stale,omitempty"`
}

// Explain walks the links up to the first broken one.
func Explain(s *Snapshot) Answer {
	asked := s.subject()
	answer := Answer{Stale: s.stale(asked.works)}
	for _, step := range []struct {
		link  Link
		check func() Finding
	}{
		{Targeting, func() Finding { return s.targeting(asked) }},
		{Join, s.join},
		{Certificate, s.certificate},
		{Heartbeat, s.heartbeat},
		{Tunnel, s.tunnel},
		{Apply, func() Finding { return s.apply(asked.works) }},
		{Health, func() Finding { return s.health(asked.works) }},
	} {
		finding := step.check()
		if bad := s.undecodable(step.link, asked.works); bad != nil {
			finding = *bad
		}
		finding.Link = step.link
		answer.Findings = append(answer.Findings, finding)
		if finding.Verdict == Broken {
			answer.Broken = step.link
			return answer
		}
	}
	if i := slices.IndexFunc(answer.Findings, func(f Finding) bool { return f.Link == Tunnel && f.Verdict == Warning }); i >= 0 {
		answer.Findings[i].Verdict, answer.Broken = Broken, Tunnel
	}
	return answer
}

func found(verdict Verdict, format string, args ...any) Finding {
	return Finding{Verdict: verdict, Text: fmt.Sprintf(format, args...)}
}

func unread(what string) Finding { return found(Unchecked, "you may not read %s", what) }

func (f Finding) fix(advice, command string) Finding {
	f.Fix, f.Command = advice, command
	return f
}

// with adds details, up to a screenful.
func (f Finding) with(details ...string) Finding {
	const most = 10
	if more := len(details) - most; more > 0 {
		details = append(details[:most:most], fmt.Sprintf("and %d more", more))
	}
	f.Details = append(f.Details, details...)
	return f
}

func (s *Snapshot) age(of time.Time) string { return duration.HumanDuration(max(s.Now.Sub(of), 0)) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
