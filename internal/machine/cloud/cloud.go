// Package cloud defines the part of Compute Engine's API that the controller uses. Google's client is slow to
// compile and to link, so only the package google, which implements Compute, imports it.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

// Running is the status of an instance that has started.
const Running = "RUNNING"

// Compute creates, reads and deletes instances. Insert and Delete return the name of an operation.
type Compute interface {
	// Get returns nil if there is no such instance.
	Get(ctx context.Context, at Place, nameOrID string) (*Instance, error)
	// Zones returns the zones that may have an instance of this name.
	Zones(ctx context.Context, project, name string) ([]string, error)
	Insert(ctx context.Context, at Place, request Request) (string, error)
	// Delete takes an ID rather than a name, so that it cannot delete a later instance with the same name.
	Delete(ctx context.Context, at Place, id string) (string, error)
	Operation(ctx context.Context, at Place, name string) (Operation, error)
}

// Place is where an instance is.
type Place struct{ Project, Zone string }

// Instance describes an existing instance.
type Instance struct {
	ID, Zone, Status       string
	Labels                 map[string]string
	InternalIP, ExternalIP string
}

// Request describes an instance to create. It names resources in the same way as a GCEMachine does.
type Request struct {
	RequestID, Name         string
	MachineType, Image      string
	DiskName, DiskType      string
	DiskSizeGB              int64
	Network, Subnetwork     string
	Tags                    []string
	Labels                  map[string]string
	ServiceAccount          string
	PublicAddress, Shielded bool
	StartupScript           string
}

// Operation is the state of an insert or a deletion.
type Operation struct {
	Done bool
	// Failure is set if it ended in an error.
	Failure *Error
}

// Error is an error that Google's API returned.
type Error struct {
	// Code is an HTTP status.
	Code            int
	Reason, Message string
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("%s (%d)", e.Message, e.Code)
	}
	return fmt.Sprintf("%s (%d %s)", e.Message, e.Code, e.Reason)
}

// NotFound reports whether Google answered 404.
func NotFound(err error) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.Code == http.StatusNotFound
}

// Inaccessible reports whether an error says that a project or zone does not exist, or that the caller may not see
// it.
func Inaccessible(err error) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok &&
		slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound}, answer.Code) &&
		// Compute also answers 403 to a client that is too fast.
		!slices.Contains([]string{"rateLimitExceeded", "userRateLimitExceeded", "quotaExceeded"}, answer.Reason)
}

// Refused reports whether a request is known to have had no effect.
func Refused(err error) bool {
	const cancelled = 499
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.Code/100 == 4 && answer.Code != http.StatusRequestTimeout && answer.Code != cancelled
}

// CheckEndpoint checks the address of a fake Compute Engine. It must be on loopback, because the requests to it are
// not authenticated and contain join tokens.
func CheckEndpoint(endpoint string) error {
	if u, err := url.Parse(endpoint); err == nil && endpoint == "http://"+u.Host {
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil && ip.IsLoopback() {
			return nil
		}
	}
	return fmt.Errorf("the Compute endpoint %q would get join tokens with no authentication: "+
		"use a loopback address, as in http://127.0.0.1:8080", endpoint)
}
