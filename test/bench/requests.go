package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spokelet/spokelet/internal/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// requests are entries of an audit log.
type requests []sandbox.AuditEvent

// agentRequests returns what the agent has asked since a mark, as any of its users, and the mark to go on from.
func (p *plane) agentRequests(since sandbox.AuditMark) (requests, sandbox.AuditMark, error) {
	events, next, err := p.AuditEvents(since)
	return slices.DeleteFunc(events, func(e sandbox.AuditEvent) bool {
		_, joined := auth.ParseUser(e.User)
		return !joined && e.User != agentAccount && e.User != "system:serviceaccount:"+ocm.HubNamespace+":"+ocm.BootstrapServiceAccount
	}), next, err
}

func (r requests) withoutReadsAfter(end time.Time) requests {
	return slices.DeleteFunc(r, func(e sandbox.AuditEvent) bool {
		return e.Time.After(end) && slices.Contains([]string{"get", "list", "watch"}, e.Verb)
	})
}

// String counts the requests by verb, resource and failure, the most frequent first.
func (r requests) String() string {
	counts := map[string]int{}
	for _, e := range r {
		uri, _, _ := strings.Cut(e.URI, "?")
		kind := e.Verb + " " + cmp.Or(path.Join(e.Resource, e.Subresource), uri)
		if e.Code >= http.StatusBadRequest {
			kind += fmt.Sprintf(" (%d)", e.Code)
		}
		counts[kind]++
	}
	parts := []string{fmt.Sprintf("%d requests", len(r))}
	for _, kind := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}
