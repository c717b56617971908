package sandbox

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	auditLogFile    = "audit.log"
	auditPolicyFile = "audit-policy.yaml"
	auditPolicy     = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
`
)

// AuditMark is a position in the audit log, in bytes. Zero is its start.
type AuditMark int64

// AuditEvent is one request to the API server.
type AuditEvent struct {
	// Time is when the request arrived.
	Time                              time.Time
	Verb                              string
	User, ImpersonatedUser, UserAgent string
	ImpersonatedGroups                []string
	// These five fields are empty unless the request is for a resource.
	Group, Resource, Subresource, Namespace, Name string
	URI                                           string
	// Code is the HTTP status of the response.
	Code int
}

func (c *Cluster) prepareAudit() error {
	if !c.options.Audit {
		return nil
	}
	return errors.Join(
		os.WriteFile(c.path(auditPolicyFile), []byte(auditPolicy), 0o600),
		os.WriteFile(c.path(auditLogFile), nil, 0o600),
	)
}

// AuditNow returns the current end of the audit log. If there is no log it
// returns zero, and AuditEvents says why.
func (c *Cluster) AuditNow() AuditMark {
	info, err := os.Stat(c.path(auditLogFile))
	if err != nil {
		return 0
	}
	return AuditMark(info.Size())
}

// AuditEvents returns the requests logged after since, and the mark to pass
// next time. A watch or other stream is logged when it starts. Any other request is
// logged as it ends, which can be just after its client has the response.
func (c *Cluster) AuditEvents(since AuditMark) ([]AuditEvent, AuditMark, error) {
	if !c.options.Audit {
		return nil, since, fmt.Errorf("cluster %s keeps no audit log: set Options.Audit", c.Name)
	}
	log, err := os.Open(c.path(auditLogFile))
	if err != nil {
		return nil, since, err
	}
	defer func() { _ = log.Close() }()
	events, next, err := readAudit(log, since)
	if err != nil {
		return nil, since, fmt.Errorf("read %s: %w", log.Name(), err)
	}
	return events, next, nil
}

// readAudit reads the whole lines that begin at or after since. The API server
// keeps writing, so both since and the log's end may fall inside a line.
func readAudit(log io.ReadSeeker, since AuditMark) ([]AuditEvent, AuditMark, error) {
	// Start one byte early. The first line read is then always the end of an earlier line, and is skipped.
	position, skip := max(since-1, 0), since > 0
	if _, err := log.Seek(int64(position), io.SeekStart); err != nil {
		return nil, since, err
	}
	var events []AuditEvent
	for lines := bufio.NewReader(log); ; skip = false {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return events, max(position, since), nil
		}
		if err != nil {
			return nil, since, err
		}
		if !skip {
			var entry auditv1.Event
			if err := json.Unmarshal(line, &entry); err != nil {
				return nil, since, fmt.Errorf("entry at byte %d: %w", position, err)
			}
			if event := flatten(&entry); entry.Stage == auditv1.StageResponseStarted || !event.isStream() {
				events = append(events, event)
			}
		}
		position += AuditMark(len(line))
	}
}

// isStream repeats the API server's rule for long-running requests, which it logs
// both when they start and when they end.
func (e AuditEvent) isStream() bool {
	return e.Verb == "watch" || e.Verb == "proxy" ||
		slices.Contains([]string{"attach", "exec", "log", "portforward", "proxy"}, e.Subresource) ||
		strings.HasPrefix(e.URI, "/debug/pprof/")
}

func flatten(entry *auditv1.Event) AuditEvent {
	event := AuditEvent{
		Time:      entry.RequestReceivedTimestamp.Time,
		Verb:      entry.Verb,
		User:      entry.User.Username,
		UserAgent: entry.UserAgent,
		URI:       entry.RequestURI,
	}
	if user := entry.ImpersonatedUser; user != nil {
		event.ImpersonatedUser, event.ImpersonatedGroups = user.Username, user.Groups
	}
	if object := entry.ObjectRef; object != nil {
		event.Group, event.Resource, event.Subresource = object.APIGroup, object.Resource, object.Subresource
		event.Namespace, event.Name = object.Namespace, object.Name
	}
	if status := entry.ResponseStatus; status != nil {
		event.Code = int(status.Code)
	}
	return event
}
