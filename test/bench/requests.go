package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/auth"
)

// requests are entries of an audit log.
type requests []sandbox.AuditEvent

type traffic struct{ hub, cluster requests }

// agentRequests returns what the agent has asked, as any of its users, since a mark on each server.
func (t *trial) agentRequests(onHub, onCluster sandbox.AuditMark) (traffic, error) {
	hub, _, hubErr := t.hub.AuditEvents(onHub)
	cluster, _, clusterErr := t.cluster.AuditEvents(onCluster)
	others := func(e sandbox.AuditEvent) bool {
		_, joined := auth.ParseUser(e.User)
		return !joined && e.User != agentAccount &&
			e.User != "system:serviceaccount:"+ocm.HubNamespace+":"+ocm.BootstrapServiceAccount
	}
	return traffic{slices.DeleteFunc(hub, others), slices.DeleteFunc(cluster, others)}, errors.Join(hubErr, clusterErr)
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
