// Package google implements cloud.Compute with Google's client library. Only spokelet-gce may import it.
package google

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/spokelet/spokelet/internal/machine/cloud"
)

const timeout = 30 * time.Second

type client struct {
	instances  *compute.InstancesClient
	operations *compute.ZoneOperationsClient
}

// New returns a client that calls Google with the application default credentials. If endpoint is set, the client
// calls only that address, and does not look for credentials.
func New(ctx context.Context, endpoint string) (cloud.Compute, error) {
	var options []option.ClientOption
	if endpoint != "" {
		if err := cloud.CheckEndpoint(endpoint); err != nil {
			return nil, err
		}
		direct := &http.Client{
			Transport:     &http.Transport{},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		options = []option.ClientOption{
			option.WithEndpoint(endpoint), option.WithoutAuthentication(), option.WithHTTPClient(direct),
		}
	}
	instances, err := compute.NewInstancesRESTClient(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("set up Google's client: %w", err)
	}
	operations, err := compute.NewZoneOperationsRESTClient(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("set up Google's client: %w", err)
	}
	return client{instances, operations}, nil
}

func (c client) Get(ctx context.Context, at cloud.Place, nameOrID string) (*cloud.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := &computepb.GetInstanceRequest{Project: at.Project, Zone: at.Zone, Instance: nameOrID}
	got, err := c.instances.Get(ctx, request)
	switch err = toCloudError(err); {
	case cloud.NotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	found := &cloud.Instance{
		ID: strconv.FormatUint(got.GetId(), 10), Zone: at.Zone, Status: got.GetStatus(), Labels: got.GetLabels(),
	}
	if nics := got.GetNetworkInterfaces(); len(nics) > 0 {
		found.InternalIP = nics[0].GetNetworkIP()
		for _, access := range nics[0].GetAccessConfigs() {
			found.ExternalIP = access.GetNatIP()
		}
	}
	return found, nil
}

func (c client) Zones(ctx context.Context, project, name string) (zones []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := &computepb.AggregatedListInstancesRequest{Project: project, Filter: new("name = " + strconv.Quote(name))}
	for scope, err := range c.instances.AggregatedList(ctx, request).All() {
		if err != nil {
			return nil, toCloudError(err)
		}
		if len(scope.Value.GetInstances()) > 0 {
			zones = append(zones, strings.TrimPrefix(scope.Key, "zones/"))
		}
	}
	return zones, nil
}

func (c client) Insert(ctx context.Context, at cloud.Place, request cloud.Request) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return operationName(c.instances.Insert(ctx, &computepb.InsertInstanceRequest{
		Project: at.Project, Zone: at.Zone, RequestId: &request.RequestID, InstanceResource: instance(at, request),
	}))
}

func (c client) Delete(ctx context.Context, at cloud.Place, id string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := &computepb.DeleteInstanceRequest{Project: at.Project, Zone: at.Zone, Instance: id}
	return operationName(c.instances.Delete(ctx, request))
}

func (c client) Operation(ctx context.Context, at cloud.Place, name string) (cloud.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := &computepb.GetZoneOperationRequest{Project: at.Project, Zone: at.Zone, Operation: name}
	got, err := c.operations.Get(ctx, request)
	if err != nil {
		return cloud.Operation{}, toCloudError(err)
	}
	operation := cloud.Operation{Done: got.GetStatus() == computepb.Operation_DONE}
	if got.GetError() != nil || got.GetHttpErrorStatusCode() >= http.StatusBadRequest {
		var codes, messages []string
		for _, item := range got.GetError().GetErrors() {
			codes, messages = append(codes, item.GetCode()), append(messages, item.GetMessage())
		}
		operation.Failure = &cloud.Error{
			Code: int(got.GetHttpErrorStatusCode()), Reason: strings.Join(codes, ", "),
			Message: cmp.Or(strings.Join(messages, " "), got.GetHttpErrorMessage()),
		}
	}
	return operation, nil
}

func instance(at cloud.Place, r cloud.Request) *computepb.Instance {
	nic := &computepb.NetworkInterface{}
	if r.Network != "" {
		nic.Network = new("global/networks/" + r.Network)
	}
	if r.Subnetwork != "" {
		region := at.Zone[:max(0, strings.LastIndexByte(at.Zone, '-'))]
		nic.Subnetwork = new("regions/" + region + "/subnetworks/" + r.Subnetwork)
	}
	if r.PublicAddress {
		nic.AccessConfigs = []*computepb.AccessConfig{{
			Name: new("External NAT"), Type: new(computepb.AccessConfig_ONE_TO_ONE_NAT.String()),
		}}
	}
	disk := &computepb.AttachedDiskInitializeParams{
		DiskName: &r.DiskName, SourceImage: &r.Image, DiskSizeGb: &r.DiskSizeGB,
	}
	if r.DiskType != "" {
		disk.DiskType = new("zones/" + at.Zone + "/diskTypes/" + r.DiskType)
	}
	wanted := &computepb.Instance{
		Name: &r.Name, Labels: r.Labels, MachineType: new("zones/" + at.Zone + "/machineTypes/" + r.MachineType),
		NetworkInterfaces: []*computepb.NetworkInterface{nic},
		Disks:             []*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: disk}},
		Metadata: &computepb.Metadata{
			Items: []*computepb.Items{{Key: new("startup-script"), Value: &r.StartupScript}},
		},
	}
	// Omit the configuration rather than turn its options off: even then it would need an image that supports it.
	if r.Shielded {
		wanted.ShieldedInstanceConfig = &computepb.ShieldedInstanceConfig{
			EnableSecureBoot: new(true), EnableVtpm: new(true), EnableIntegrityMonitoring: new(true),
		}
	}
	if len(r.Tags) > 0 {
		wanted.Tags = &computepb.Tags{Items: r.Tags}
	}
	if r.ServiceAccount != "" {
		wanted.ServiceAccounts = []*computepb.ServiceAccount{{
			Email: &r.ServiceAccount, Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"},
		}}
	}
	return wanted
}

func operationName(operation *compute.Operation, err error) (string, error) {
	if err != nil {
		return "", toCloudError(err)
	}
	return operation.Name(), nil
}

// toCloudError converts an error response of Google's API into a cloud.Error, and returns other errors unchanged.
func toCloudError(err error) error {
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	result := &cloud.Error{Code: answer.Code, Message: cmp.Or(answer.Message, http.StatusText(answer.Code))}
	if len(answer.Errors) > 0 {
		result.Reason = answer.Errors[0].Reason
	}
	return result
}
