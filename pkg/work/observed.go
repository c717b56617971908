package work

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/spokelet/spokelet/internal/kube"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/work/fields"
)

// observed is what the agent keeps of an object on the cluster. Its content is
// not kept, so memory follows the number of objects rather than their size.
type observed struct {
	kube.Meta
	uid         types.UID
	terminating bool
	labelled    bool
	markers     []marker
	// owners are in the order of managedFields.
	owners []fields.Owner
	health verdict
	// body is the object as it arrived. A summary has none.
	body []byte
}

// verdict is kstatus's judgement of an object.
type verdict struct {
	status  status.Status
	message string
}

// UnmarshalJSON reads a whole object.
func (o *observed) UnmarshalJSON(data []byte) error {
	var object metav1.PartialObjectMetadata
	if err := kube.Unmarshal(data, &object); err != nil {
		return err
	}
	*o = *o.FromMetadata(&object.ObjectMeta)
	o.body = bytes.Clone(data)
	return nil
}

// FromMetadata reads an object that is only data, and so has no health to judge.
func (*observed) FromMetadata(metadata *metav1.ObjectMeta) *observed {
	o := &observed{
		Meta: kube.Meta{Namespace: metadata.Namespace, Name: metadata.Name, ResourceVersion: metadata.ResourceVersion},
		uid:  metadata.UID, terminating: metadata.DeletionTimestamp != nil, labelled: metadata.Labels[v1alpha1.LabelDelivered] == "true",
		owners: make([]fields.Owner, len(metadata.ManagedFields)), health: verdict{status: status.CurrentStatus},
	}
	if o.terminating {
		o.health = verdict{status.TerminatingStatus, "The object is being deleted."}
	}
	for key, value := range metadata.Annotations {
		if strings.HasPrefix(key, v1alpha1.MarkerPrefix) {
			o.markers = append(o.markers, parseMarker(key, value))
		}
	}
	for i, entry := range metadata.ManagedFields {
		o.owners[i] = fields.Owner{Manager: entry.Manager, Applied: entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""}
		if entry.FieldsV1 != nil {
			o.owners[i].Fields = entry.FieldsV1.GetRawString()
		}
	}
	return o
}

// marker returns the zero marker if the object lacks that one.
func (o *observed) marker(key string) marker {
	for _, m := range o.markers {
		if m.key == key {
			return m
		}
	}
	return marker{}
}

// fieldsOf returns the fields that manager has applied.
func (o *observed) fieldsOf(manager string) string {
	if i := fields.Find(o.owners, manager); i >= 0 {
		return o.owners[i].Fields
	}
	return ""
}

// object decodes the body. Items of a list lack their kind, so it is set.
func (o *observed) object(api kube.API) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(o.body, &obj.Object); err != nil {
		return nil, err
	}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Group: api.Group, Version: api.Version, Kind: api.Kind})
	return obj, nil
}

// summary returns the object with its health in place of its body.
func (o *observed) summary(api kube.API) *observed {
	if o == nil || o.body == nil {
		return o
	}
	summary := *o
	summary.body, summary.health = nil, o.judge(api)
	return &summary
}

func (o *observed) judge(api kube.API) verdict {
	if o.terminating || onlyData(api) {
		return o.health
	}
	obj, err := o.object(api)
	if err != nil {
		return verdict{status.UnknownStatus, err.Error()}
	}
	result, err := status.Compute(obj)
	switch {
	case err != nil:
		return verdict{status.UnknownStatus, err.Error()}
	case result.Status == status.CurrentStatus:
		return verdict{status: result.Status}
	}
	return verdict{result.Status, clip(result.Message)}
}

// onlyData reports the kinds that can be large and have no health. Only their
// metadata is fetched, which also keeps Secrets' values out of the watches.
func onlyData(api kube.API) bool {
	return api.Group == "" && (api.Resource == "configmaps" || api.Resource == "secrets")
}

// objects returns a resource for reading and writing delivered objects.
func objects(client *kube.Client, api kube.API, namespace string) kube.Resource[*observed] {
	resource := kube.Typed[*observed](api)
	resource.MetadataOnly = onlyData(api)
	return resource.On(client).In(namespace)
}
