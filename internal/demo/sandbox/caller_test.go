//go:build linux || darwin

package sandbox

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

// caller makes plain requests to an API server as one identity.
type caller struct {
	config *rest.Config
	client *http.Client
}

func newCaller(t *testing.T, config *rest.Config) caller {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	return caller{config, client}
}

func (c caller) do(t require.TestingT, method, path, body string) (int, string) {
	request, err := http.NewRequest(method, c.config.Host+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(answer)
}

func (c caller) status(t require.TestingT, path string) int {
	code, _ := c.do(t, http.MethodGet, path, "")
	return code
}

func (c caller) create(t *testing.T, path, manifest string) (object map[string]any) {
	t.Helper()
	code, body := c.do(t, http.MethodPost, path, manifest)
	require.Equal(t, http.StatusCreated, code, body)
	require.NoError(t, json.Unmarshal([]byte(body), &object))
	return object
}

// await returns the object at path once it has a value in field.
func (c caller) await(t *testing.T, path string, field ...string) (object map[string]any) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		code, body := c.do(t, http.MethodGet, path, "")
		require.Equal(t, http.StatusOK, code, body)
		require.NoError(t, json.Unmarshal([]byte(body), &object))
		value, _, err := unstructured.NestedFieldNoCopy(object, field...)
		require.NoError(t, err)
		require.NotEmpty(t, value)
	}, patience, probePeriod)
	return object
}
