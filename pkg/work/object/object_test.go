package object

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
)

func TestMarkerKeysAreValidAndDistinct(t *testing.T) {
	names := rapid.StringMatching(`[a-z]([a-z.-]{0,70}[a-z]){0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		name := names.Draw(t, "name")
		assert.Empty(t, validation.IsQualifiedName(MarkerKey(name)))
		assert.LessOrEqual(t, len(FieldManager(name)), 128)
		assert.NotEqual(t, MarkerKey(name), MarkerKey(name+"x"))
	})
}

func TestMarkerValues(t *testing.T) {
	for value, marker := range map[string]Marker{
		"d1":         {Key: "k", Digest: "d1"},
		"d1.p2":      {Key: "k", Digest: "d1", CreationProof: "p2"},
		"d1.adopted": {Key: "k", Digest: "d1", Adopted: true},
	} {
		assert.Equal(t, marker, ParseMarker("k", value))
		assert.Equal(t, value, marker.Value())
	}
}

func TestRedactKeepsASecretsValuesOutOfErrors(t *testing.T) {
	refusal := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "db",
		field.ErrorList{field.Invalid(field.NewPath("data", "password"), "hunter2", "too short")})
	redacted := ID{Resource: "secrets"}.Redact(refusal)
	assert.NotContains(t, redacted.Error(), "hunter2")
	require.ErrorContains(t, redacted, "data.password")
	assert.True(t, apierrors.IsInvalid(redacted))

	assert.Equal(t, error(refusal), ID{Resource: "configmaps"}.Redact(refusal))
	plain := errors.New("the connection was cut")
	assert.Equal(t, plain, ID{Resource: "secrets"}.Redact(plain))
}
