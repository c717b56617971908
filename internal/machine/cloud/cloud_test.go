package cloud

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyLoopbackStandsInForGoogle(t *testing.T) {
	for _, endpoint := range []string{"http://127.0.0.1:8080", "http://[::1]:8080"} {
		require.NoError(t, CheckEndpoint(endpoint))
	}
	for _, endpoint := range []string{
		"", "127.0.0.1:8080", "http://localhost:8080", "http://192.0.2.1", "https://compute.invalid", "http://127.0.0.1.invalid",
		"http://127.0.0.1@compute.invalid", "http://127.0.0.1:8080/path",
	} {
		assert.ErrorContains(t, CheckEndpoint(endpoint), "loopback", endpoint)
	}
}

func TestOnlyAClearRefusalHadNoEffect(t *testing.T) {
	for code, want := range map[int]bool{400: true, 403: true, 409: true, 429: true, 408: false, 499: false, 500: false, 503: false} {
		assert.Equal(t, want, Refused(fmt.Errorf("insert: %w", &Error{Code: code})), code)
	}
	assert.False(t, Refused(errors.New("EOF")))
}
