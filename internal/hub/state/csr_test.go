package state

import (
	"crypto/ed25519"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

func TestCSRIsTrimmedAsItIsDecoded(t *testing.T) {
	type csr = certificatesv1.CertificateSigningRequest
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	large := strings.Repeat("x", 100_000)
	for name, test := range map[string]struct {
		change func(*csr)
		valid  bool
	}{
		"annotation":  {func(c *csr) { c.Annotations = map[string]string{"a": large} }, true},
		"proof":       {func(c *csr) { c.Annotations = map[string]string{v1alpha1.AnnotationClientProof: large} }, true},
		"certificate": {func(c *csr) { c.Annotations = map[string]string{v1alpha1.AnnotationCertificate: large} }, true},
		"label":       {func(c *csr) { c.Labels[large] = "" }, true},
		"other metadata": {func(c *csr) {
			c.GenerateName, c.Finalizers, c.ManagedFields = large, []string{large}, []metav1.ManagedFieldsEntry{{Manager: large}}
		}, true},
		"request":        {func(c *csr) { c.Spec.Request = append(c.Spec.Request, large...) }, false},
		"someone else's": {func(c *csr) { c.Spec.Username, c.Spec.Request = "a person", []byte(large) }, false},
	} {
		submitted, err := auth.NewCSR(auth.Identity{Cluster: "east", Agent: "one"}, key)
		require.NoError(t, err)
		submitted.Spec.Username = ocm.BootstrapUser
		test.change(submitted)
		data, err := json.Marshal(submitted)
		require.NoError(t, err)

		var kept *CSR
		require.NoError(t, kube.Unmarshal(data, &kept), name)
		assert.Equal(t, submitted.Name, kept.Name, name)
		assert.Equal(t, test.valid, kept.Request != nil, name)
		assert.Less(t, kept.Size()+len(kept.Fault), 500, name)
	}
}
