package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"

	"github.com/spokelet/spokelet/internal/hub/state"
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/internal/platform/undecodable"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
)

type fieldSchema = apiextensionsv1.JSONSchemaProps

var (
	oddTimes = []string{
		`"2027-01-01t00:00:00z"`, `"0001-01-01T00:00:00Z"`, `"9999-12-31T23:59:59.000000-23:00"`,
		`"0000-01-01T00:00:00.000000+23:00"`, `"2027-01-01T00:00:00+99:99"`, `"2027-01-01T00:00:00x5Z"`,
	}
	oddQuantities = []string{
		`"1e-999999999"`, `"1e999999999"`, `"1e1.5"`, `"-.5Ei"`, `9223372036854775807`,
		`"` + strings.Repeat("7", 1<<16) + `"`,
	}
	oddIntegers = []string{`99999999999`, `-1`, `9223372036854775807`, `1e15`, `1e19`}
	oddBytes    = []string{`"YQ==\n"`, `"YR=="`, `"-_-_"`, `""`}
	oddStrings  = []string{`""`, `"\u0000\u001b[2J\ud800"`, `"` + strings.Repeat("a", 1000) + `"`}
)

// leafValues returns a value that a field ordinarily has, and the odd ones to try, as JSON.
func leafValues(s fieldSchema) (plain string, odd []string) {
	switch {
	case s.XIntOrString:
		return `"1"`, oddQuantities
	case len(s.Enum) > 0:
		return string(s.Enum[0].Raw), []string{string(s.Enum[len(s.Enum)-1].Raw)}
	case s.Format == "date-time":
		return `"2027-01-01T00:00:00.000000Z"`, oddTimes
	case s.Format == "byte":
		return `"YQ=="`, oddBytes
	case s.Type == "integer":
		return `1`, oddIntegers
	case s.Type == "boolean":
		return `true`, []string{`null`}
	case s.Pattern == "":
		return `"https://a"`, oddStrings
	case regexp.MustCompile(s.Pattern).MatchString("a"):
		return `"a"`, oddStrings
	}
	return `"example.com/a"`, oddStrings
}

// fill returns JSON that has every field of a schema, with the values that pick chooses.
func fill(s fieldSchema, path string, pick func(path, plain string, odd []string) string) string {
	switch {
	case s.Items != nil:
		return "[" + fill(*s.Items.Schema, path, pick) + "]"
	case s.AdditionalProperties != nil:
		return `{"cpu":` + fill(*s.AdditionalProperties.Schema, path, pick) + "}"
	case s.Type == "object":
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			fields = append(fields, fmt.Sprintf("%q:%s", name, fill(s.Properties[name], path+"."+name, pick)))
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	plain, odd := leafValues(s)
	return pick(path, plain, odd)
}

// writable is a part of an object that an agent may write.
type writable struct {
	name   string
	schema fieldSchema
	write  func(value string) error
	// read lists the resource as our programs do, and reports whether the object was marked as undecodable.
	read func() bool
}

func reader[T state.Object](m *member, kind kube.Type[T], namespace, name string) func() bool {
	return func() bool {
		all, err := kind.On(m.hub.client).List(m.t.Context(), kube.Selector{})
		require.NoError(m.t, err)
		i := slices.IndexFunc(all, func(obj T) bool { return obj.GetNamespace() == namespace && obj.GetName() == name })
		require.GreaterOrEqual(m.t, i, 0, "%s %s is missing from the list", kind.Kind, name)
		for j, other := range all {
			require.True(m.t, j == i || undecodable.Of(other) == nil, "%s is marked too", other.GetName())
		}
		return undecodable.Of(all[i]) != nil
	}
}

// schemaOf reads the hub's CRD, so that a field which is added later is tested too.
func schemaOf[T kube.Object](m *member, kind kube.Type[T]) fieldSchema {
	definitions := kube.As[*apiextensionsv1.CustomResourceDefinition](kube.CRDs)
	definitions.MetadataOnly = false
	crd, err := definitions.On(m.hub.client).Get(m.t.Context(), kind.CRDName())
	require.NoError(m.t, err)
	return *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
}

func writableStatus[T state.Object](m *member, agent *kube.Client, kind kube.Type[T], namespace, name string) writable {
	return writable{
		name: kind.Kind + " status", schema: schemaOf(m, kind).Properties["status"], read: reader(m, kind, namespace, name),
		write: func(value string) error {
			patch := json.RawMessage(`{"status":` + value + `}`)
			_, err := kube.Metadata(kind).
				On(agent).
				In(namespace).
				Patch(m.t.Context(), name, types.MergePatchType, patch, "status")
			return err
		},
	}
}

// writableField is for what an agent may update but not patch.
func writableField[T state.Object](
	m *member, agent *kube.Client, kind kube.Type[T], namespace, name string, s fieldSchema, section, field string,
) writable {
	api := kube.As[*unstructured.Unstructured](kind).On(agent).In(namespace)
	return writable{
		name: kind.Kind + " " + section + "." + field, schema: s, read: reader(m, kind, namespace, name),
		write: func(value string) error {
			for {
				obj, err := api.Get(m.t.Context(), name)
				require.NoError(m.t, err)
				obj.SetManagedFields(nil)
				if field == "" {
					obj.Object[section] = json.RawMessage(value)
				} else {
					obj.Object[section].(map[string]any)[field] = json.RawMessage(value)
				}
				if _, err = api.Update(m.t.Context(), obj); !apierrors.IsConflict(err) {
					return err
				}
			}
		},
	}
}

func writablesOf(m *member, agent *kube.Client) []writable {
	addOns := kube.Type[*addonv1beta1.ManagedClusterAddOn]{
		Group: addonv1beta1.GroupName, Version: "v1beta1", Kind: "ManagedClusterAddOn", Resource: "managedclusteraddons",
	}
	addOn := &addonv1beta1.ManagedClusterAddOn{}
	addOn.Name = "odd"
	_, err := addOns.On(m.hub.client).In(m.name).Create(m.t.Context(), addOn)
	require.NoError(m.t, err)

	// A Lease is built into Kubernetes, and so has no CRD.
	moment, number, text := fieldSchema{Format: "date-time"}, fieldSchema{Type: "integer"}, fieldSchema{Type: "string"}
	lease := fieldSchema{Type: "object", Properties: map[string]fieldSchema{
		"acquireTime": moment, "renewTime": moment, "holderIdentity": text, "leaseDurationSeconds": number,
		"leaseTransitions": number,
	}}
	const configs = "managedClusterClientConfigs"
	return []writable{
		writableStatus(m, agent, kube.ManagedClusters, "", m.name),
		writableStatus(m, agent, kube.ManifestWorks, m.name, m.name+"-app"),
		writableStatus(m, agent, kube.ClusterInfos, m.name, m.name),
		// Admission keeps an agent from some of these fields, so an administrator writes them all.
		writableStatus(m, m.hub.client, addOns, m.name, addOn.Name),
		writableField(m, agent, kube.Leases, m.name, ocm.LeaseName, lease, "spec", ""),
		writableField(m, agent, kube.ManagedClusters, "", m.name,
			schemaOf(m, kube.ManagedClusters).Properties["spec"].Properties[configs], "spec", configs),
	}
}

// tryOddValues gives each field each odd value alone, and then several fields
// at once. Whatever the API server accepts, every list must still be whole.
func tryOddValues(t *testing.T, w writable, random *rand.Rand) (accepted, marked int) {
	type choice struct{ path, value string }
	var choices []choice
	plain := fill(w.schema, "", func(path, plain string, odd []string) string {
		for _, value := range odd {
			choices = append(choices, choice{path, value})
		}
		return plain
	})
	try := func(chosen ...choice) bool {
		err := w.write(fill(w.schema, "", func(path, plain string, _ []string) string {
			if i := slices.IndexFunc(chosen, func(c choice) bool { return c.path == path }); i >= 0 {
				return chosen[i].value
			}
			return plain
		}))
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return false
		}
		require.NoError(t, err, "%s: %.80v", w.name, chosen)
		if accepted++; w.read() {
			marked++
		}
		return true
	}
	choices = slices.DeleteFunc(choices, func(c choice) bool { return !try(c) })
	require.NotEmpty(t, choices, w.name)
	for range 10 {
		random.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
		try(choices[:1+random.IntN(len(choices))]...)
	}
	require.NoError(t, w.write(plain), w.name)
	require.False(t, w.read(), "%s is still marked", w.name)
	return accepted, marked
}
